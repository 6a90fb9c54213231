from . import crypto as crypto
from .boost import BoostClassifier as BoostClassifier, BoostRegressor as BoostRegressor
from .bp import NetworkClassifier as NetworkClassifier
from .circuit import (
    Bit as Bit,
    Bytes as Bytes,
    Circuit as Circuit,
    Fixed as Fixed,
    Float as Float,
    Int as Int,
    Secret as Secret,
    Stats as Stats,
    UInt as UInt,
    argmax as argmax,
    argmin as argmin,
    argsort as argsort,
    broadcast_to as broadcast_to,
    build as build,
    concatenate as concatenate,
    divide as divide,
    from_bits as from_bits,
    from_bytes as from_bytes,
    lookup as lookup,
    maximum as maximum,
    minimum as minimum,
    quantile as quantile,
    read_bristol as read_bristol,
    sigmoid as sigmoid,
    sort as sort,
    stack as stack,
    where as where,
    write_bristol as write_bristol,
)
from .errors import GcmpcError as GcmpcError, InputError as InputError, PeerError as PeerError
from .joining import (
    Group as Group,
    QueryResult as QueryResult,
    join as join,
    match as match,
    query as query,
)
from .scorecard import ScorecardClassifier as ScorecardClassifier
from .session import (
    Session as Session,
    budget as budget,
    connect as connect,
    run_local as run_local,
    scalar_product as scalar_product,
)
from .session.kept import Share as Share
from .tree import TreeClassifier as TreeClassifier

__version__: str
