from .api import join as join, match as match, query as query
from .grouped import Group as Group
from .totals import QueryResult as QueryResult
