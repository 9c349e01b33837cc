# Listing, choosing and watching devices.

"`anydnn_device_info`"
struct DeviceInfo
    id::Cstring
    name::Cstring
    driver::Cstring
    reason::Cstring
    memory_bytes::UInt64
    usable::Bool
    is_default::Bool
    is_gpu::Bool
end

"`anydnn_counters`"
struct Counters
    kernels_launched::UInt64
    kernels_replayed::UInt64
    kernels_compiled::UInt64
    kernels_tuned::UInt64
    plans_built::UInt64
    submissions::UInt64
    host_syncs::UInt64
    bytes_in_use::UInt64
    bytes_reserved::UInt64
    peak_bytes_in_use::UInt64
    peak_bytes_reserved::UInt64
end

"The element types, in the order of `anydnn_dtype`. Julia has no arithmetic for bfloat16."
const DTYPES = (Bool, UInt8, Int8, Int16, Int32, Int64, Float16, Union{}, Float32, Float64)
const Element = Union{DTYPES...}

for (position, T) in enumerate(DTYPES)
    T === Union{} || @eval dtype(::Type{$T}) = $(Int32(position - 1))
end
dtype(T::Type) = throw(ArgumentError("a device cannot hold $T; its types are $Element"))

"An open device. [`device`](@ref) gives one."
mutable struct Device
    const pointer::Ptr{Cvoid}
    const id::String
    const is_gpu::Bool
    const has_float64::Bool
    const memory::Int
    # Bytes, for memory.jl.
    @atomic held::Int
    @atomic unflushed::Int
    @atomic held_after_collection::Int
    @atomic held_after_full_collection::Int
end

Base.unsafe_convert(::Type{Ptr{Cvoid}}, device::Device) = device.pointer
Base.show(io::IO, device::Device) = print(io, "AnyDNN.device(", repr(device.id), ")")

const OPEN_DEVICES = Base.Lockable(Dict{Ptr{Cvoid}, Device}())
const CHOSEN_DEVICE = Ref{Union{Nothing, Device}}(nothing)

"""
    devices()

Every device that was found, usable or not: its `id`, `name`, `memory` in bytes, whether it is
`usable`, and if not the `reason`.
"""
function devices()
    list, count = Ref{Ptr{DeviceInfo}}(), Ref{Csize_t}()
    @checked anydnn_list_devices(list::Ptr{Cvoid}, count::Ptr{Csize_t})
    return map(unsafe_wrap(Array, list[], count[])) do info
        id, name, reason = unsafe_string.((info.id, info.name, info.reason))
        (; id, name, memory = Int(info.memory_bytes), info.usable, reason)
    end
end

function open_device(name)
    pointer, info, has_float64 = Ref{Ptr{Cvoid}}(), Ref{DeviceInfo}(), Ref{Bool}()
    @checked anydnn_device_open(name::Cstring, pointer::Ptr{Cvoid})
    @checked anydnn_device_describe(pointer[]::Ptr{Cvoid}, info::Ptr{Cvoid})
    @checked anydnn_device_supports(
        pointer[]::Ptr{Cvoid},
        dtype(Float64)::Int32,
        has_float64::Ptr{Bool},
    )
    (; id, is_gpu, memory_bytes) = info[]
    opened = Device(pointer[], unsafe_string(id), is_gpu, has_float64[], memory_bytes, 0, 0, 0, 0)
    return @lock OPEN_DEVICES get!(OPEN_DEVICES[], pointer[], opened)
end

"""
    device()
    device(id)
    device(x)

The device that new arrays go to, the one with an id such as `"vulkan:0"` or `"cpu"`, or the one
that holds an array.
"""
function device()
    chosen = CHOSEN_DEVICE[]
    chosen === nothing || return chosen
    default = open_device(C_NULL)
    if !default.is_gpu && !haskey(ENV, "ANYDNN_DEVICE")
        @warn "AnyDNN found no usable GPU, and runs on the CPU. `AnyDNN.devices()` says why."
    end
    return device!(default)
end
device(id::AbstractString) = open_device(id)
device(given::Device) = given

"""
    device!(id)

Sends new arrays, and `gpu`, to this device from now on, in all tasks.
"""
device!(id::Union{AbstractString, Device}) = CHOSEN_DEVICE[] = device(id)

"The type that stands for `T` in results: Float32 for Float64 on a device that lacks it."
storable(::Type{T}, ::Device) where {T} = T
storable(::Type{Float64}, device::Device) = device.has_float64 ? Float64 : Float32

"""
    synchronize(device = device())

Runs all recorded work, waits for it, and throws the first error that it met.
"""
function synchronize(on::Device = device())
    note_flush(on)
    @checked waits anydnn_device_synchronize(on::Ptr{Cvoid})
    return nothing
end

"""
    counters(device = device())

Kernels launched and compiled, plans built and waits so far, and the bytes in use now. Work that
has not run yet is left out.
"""
function counters(on::Device = device())
    result = Ref{Counters}()
    @checked anydnn_device_counters(on::Ptr{Cvoid}, result::Ptr{Cvoid})
    names = fieldnames(Counters)
    return NamedTuple{names}(map(name -> Int(getfield(result[], name)), names))
end
