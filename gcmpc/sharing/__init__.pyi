from .array import Shared as Shared, concatenate as concatenate, garbled as garbled
from .functions import argmax as argmax, outside as outside, relu as relu, sigmoid as sigmoid
from .party import Party as Party
from .ring import combine as combine, split as split
