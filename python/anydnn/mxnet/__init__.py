"""Trains and runs MXNet 1.9 networks on any device. Only Gluon blocks need MXNet itself."""

from anydnn.mxnet._gluon import hybridize as hybridize
from anydnn.mxnet._model import Model as Model
from anydnn.mxnet._operators import operators as operators
from anydnn.mxnet._params import read_params as read_params, write_params as write_params
from anydnn.mxnet._trainer import Trainer as Trainer
