"""
Arrays on any GPU. With Flux, `using AnyDNN` is all that `model |> gpu` needs.

The package depends on Julia's standard library alone. Extensions connect it to Flux and its parts.
"""
module AnyDNN

using Base.Broadcast: Broadcasted, broadcasted, instantiate
using LinearAlgebra: LinearAlgebra, Adjoint, AdjOrTrans, Transpose
using Random: Random, AbstractRNG
import Libdl
import Serialization

export DeviceArray, DeviceMatrix, DeviceVector
public Device, DeviceError, TraceError
public allowscalar, counters, device, device!, devices, reclaim, synchronize

include("library/loading.jl")
include("library/devices.jl")
include("library/operations.jl")
include("library/memory.jl")

include("array/array.jl")
include("array/wrappers.jl")
include("array/compute.jl")

include("broadcast/traced.jl")
include("broadcast/functions.jl")
include("broadcast/paths.jl")
include("broadcast/broadcast.jl")

include("array/copying.jl")
include("array/indexing.jl")
include("array/reductions.jl")
include("array/rearranging.jl")
include("array/linear_algebra.jl")
include("array/random.jl")

__init__() = load_library()

end
