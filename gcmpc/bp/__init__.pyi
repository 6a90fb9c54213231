from .classifier import NetworkClassifier as NetworkClassifier
from .data.schema import Schema as Schema
from .data.schema_file import load_schema as load_schema, save_schema as save_schema
from .imported.estimator import RemoteModel as RemoteModel
from .imported.inference import OnnxModel as OnnxModel
from .network import Network as Network
