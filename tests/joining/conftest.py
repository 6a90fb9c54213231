from tests.matching.support import small_buckets

__all__ = ["small_buckets"]
