from .classifier import NetworkClassifier as NetworkClassifier
from .data.schema import Schema as Schema
from .data.schema_file import load_schema as load_schema, save_schema as save_schema
from .network import Network as Network
