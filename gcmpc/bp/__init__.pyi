from .data.schema import Schema as Schema
from .data.schema_file import load_schema as load_schema, save_schema as save_schema
from .estimators import NetworkClassifier as NetworkClassifier, RemoteModel as RemoteModel
from .imported.inference import OnnxModel as OnnxModel
from .network import Network as Network
