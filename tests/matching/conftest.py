from tests.matching.support import repeatable, small_buckets

__all__ = ["repeatable", "small_buckets"]
