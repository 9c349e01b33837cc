"Makes `gpu` and `gpu_device()` mean AnyDNN's current device."
module AnyDNNMLDataDevicesExt

using AnyDNN: AnyDNN, Device, DeviceArray
using MLDataDevices: MLDataDevices, Internal
import Adapt
import Random

"""
`T` is the type that floating-point arrays get. `Nothing` keeps theirs, and `Missing` does too,
except that Float64 from the host becomes Float32, as on Flux's other GPUs.
"""
struct AnyDNNDevice{T} <: MLDataDevices.AbstractGPUDevice
    # `nothing` follows `AnyDNN.device!`.
    device::Union{Nothing, Device}
end

target(to::AnyDNNDevice) = @something to.device AnyDNN.device()

Base.:(==)(a::AnyDNNDevice, b::AnyDNNDevice) = target(a) === target(b)
Base.hash(to::AnyDNNDevice, seed::UInt) = hash(target(to), seed)
Base.eltype(::AnyDNNDevice{T}) where {T} = T
Base.show(io::IO, to::AnyDNNDevice) = print(io, "AnyDNNDevice(", repr(target(to).id), ")")
Base.show(io::IO, ::MIME"text/plain", to::AnyDNNDevice) = show(io, to)

(device::Device)(x) = AnyDNNDevice{Missing}(device)(x)

MLDataDevices.loaded(::Union{AnyDNNDevice, Type{<:AnyDNNDevice}}) = true
MLDataDevices.functional(::Union{AnyDNNDevice, Type{<:AnyDNNDevice}}) = true
MLDataDevices.default_device_rng(::AnyDNNDevice) = Random.default_rng()
MLDataDevices.with_eltype(to::AnyDNNDevice, T) = AnyDNNDevice{T isa Type ? T : typeof(T)}(to.device)

Internal.get_device(x::DeviceArray) = AnyDNNDevice{Missing}(AnyDNN.device(x))
Internal.get_device_type(::DeviceArray) = AnyDNNDevice
Internal.get_device_name(::Union{AnyDNNDevice, Type{<:AnyDNNDevice}}) = "AnyDNN"
function Internal.get_device_id(::AnyDNNDevice)
    return throw(ArgumentError(
        "AnyDNN's devices have names, not numbers: use `AnyDNN.device!(\"vulkan:0\")`",
    ))
end

moved_type(::AnyDNNDevice, x::AbstractArray) = eltype(x)
moved_type(::AnyDNNDevice{T}, ::AbstractArray{<:AbstractFloat}) where {T <: AbstractFloat} = T
function moved_type(::AnyDNNDevice{Missing}, x::AbstractArray{Float64})
    return x isa DeviceArray ? Float64 : Float32
end

# The only unsigned type of a device is UInt8, and one-hot arrays hold UInt32.
moved_type(::AnyDNNDevice, ::AbstractArray{<:Union{UInt16, UInt32, UInt64}}) = Int64

function Adapt.adapt_storage(to::AnyDNNDevice, x::AbstractArray)
    T, device = moved_type(to, x), target(to)
    return x isa DeviceArray{T} && AnyDNN.device(x) === device ? x : DeviceArray{T}(x; device)
end

# MLDataDevices has a closed list of back ends, but returns this choice before it looks at them.
__init__() = MLDataDevices.GPU_DEVICE[] = AnyDNNDevice{Missing}(nothing)

end
