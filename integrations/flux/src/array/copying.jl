# Copies to, from and on a device, and what is built on them: comparing, printing and saving.

function DeviceArray{T, N}(
    x::AbstractArray{<:Any, N};
    device = @something(find_device(x), AnyDNN.device()),
) where {T, N}
    target = AnyDNN.device(device)
    return scoped(target) do scope
        if find_device(x) === target
            DeviceArray{T, N}(op"cast"(tensor(scope, x), dtype(T)))
        else
            DeviceArray{T, N}(upload(scope, convert(Array{T, N}, x)))
        end
    end
end
function DeviceArray{T}(x::AbstractArray{<:Any, N}; options...) where {T, N}
    return DeviceArray{T, N}(x; options...)
end
DeviceArray(x::AbstractArray{T}; options...) where {T} = DeviceArray{T}(x; options...)
function DeviceArray{<:Any, N}(x::AbstractArray{T, N}; options...) where {T, N}
    return DeviceArray{T, N}(x; options...)
end

Base.convert(::Type{A}, x::AbstractArray) where {A <: DeviceArray} = x isa A ? x : A(x)

function download(x::AbstractArray{T}) where {T}
    return scoped(scope -> download!(Array{T}(undef, size(x)), tensor(scope, x)), device(x))
end

Base.collect(x::AnyDeviceArray) = download(x)
Base.BitArray{N}(x::DeviceArray{<:Any, N}) where {N} = BitArray{N}(download(x))
Base.copy(x::OnDevice) = DeviceArray(x)
Base.fill!(x::OnDevice, value) = x .= convert(eltype(x), value)
Base.clamp!(x::DeviceArray, low, high) = x .= clamp.(x, low, high)

"Copies `count` elements by their linear indices, as `copyto!` does."
function copy_elements!(target, target_start, source, source_start, count)
    count >= 0 || throw(ArgumentError("cannot copy $count elements"))
    count == 0 && return target
    to, from = range(target_start; length = count), range(source_start; length = count)
    checkbounds(target, to)
    checkbounds(source, from)
    scoped(find_device(target, source)) do scope
        t = reshape(any_tensor(scope, source), (length(source),))
        count == length(source) || (t = take(t, (length(source),), (from,)))
        part = count == length(target) ? target : view(target, to)
        assign!(part, reshape(t, size(part)))
    end
    return target
end

"A tensor of `x`, wherever that is."
function any_tensor(scope::Scope, x::AbstractArray{T}) where {T}
    find_device(x) === scope.device && return tensor(scope, x)
    return upload(scope, convert(Array{storable(T, scope.device)}, x))
end

const HostArray = Union{Array, BitArray, AbstractRange, SubArray{<:Any, <:Any, <:Array}}

for (Target, Source) in (
        (AnyDeviceArray, AnyDeviceArray),
        (AnyDeviceArray, HostArray),
        (Union{Array, BitArray, SubArray{<:Any, <:Any, <:Array}}, AnyDeviceArray),
    )
    # Base's checks and its methods for special matrices come first, and end in this function.
    @eval function Base.copyto_unaliased!(
        ::IndexStyle,
        target::$Target,
        ::IndexStyle,
        source::$Source,
    )
        return copy_elements!(target, 1, source, 1, length(source))
    end
    @eval function Base.copyto!(
        target::$Target,
        i::Integer,
        source::$Source,
        j::Integer,
        count::Integer,
    )
        return copy_elements!(target, i, source, j, count)
    end
end
function Base.copyto!(target::DeviceArray, i::Integer, source::AbstractArray)
    return copy_elements!(target, i, source, 1, length(source))
end

for Target in (DeviceMatrix, Matrix)
    @eval function Base.copyto_unaliased!(
        ::IndexStyle,
        target::$Target,
        ::IndexCartesian,
        source::AdjOrTrans{<:Any, <:DeviceMatrix},
    )
        return copy_elements!(target, 1, source, 1, length(source))
    end
end

for f in (:transpose!, :adjoint!), Target in (DeviceMatrix, Matrix)
    @eval function LinearAlgebra.$f(target::$Target, source::DeviceMatrix)
        size(target) == reverse(size(source)) ||
            throw(DimensionMismatch("cannot transpose $(size(source)) into $(size(target))"))
        return target .= transpose(source)
    end
end

for f in (:(==), :isequal)
    @eval function Base.$f(a::AnyDeviceArray, b::AnyDeviceArray)
        return axes(a) == axes(b) && all(broadcasted($f, a, b))
    end
    @eval Base.$f(a::AnyDeviceArray, b::HostArray) = $f(download(a), b)
    @eval Base.$f(a::HostArray, b::AnyDeviceArray) = $f(a, download(b))
end
Base.isapprox(a::AnyDeviceArray, b::HostArray; options...) = isapprox(download(a), b; options...)
Base.isapprox(a::HostArray, b::AnyDeviceArray; options...) = isapprox(a, download(b); options...)
Base.hash(x::DeviceArray, seed::UInt) = hash(download(x), seed)

Base.print_array(io::IO, x::AnyDeviceArray) = Base.print_array(io, download(x))
Base.show(io::IO, x::OnDevice) = show(io, download(x))
Base.show(io::IO, x::AdjOrTrans{<:Any, <:DeviceMatrix}) = show(io, download(x))

# An array is saved as its values, and loads onto the device that is then current. The array around
# the handle is an ordinary object, so one that is used twice stays one.
function Serialization.serialize(stream::Serialization.AbstractSerializer, handle::Handle)
    Serialization.serialize_type(stream, Handle)
    values = scoped(handle.device) do scope
        t = tensor(scope, handle)
        download!(Array{eltype(t)}(undef, size(t)), t)
    end
    return Serialization.serialize(stream, values)
end

function Serialization.deserialize(stream::Serialization.AbstractSerializer, ::Type{Handle})
    return DeviceArray(Serialization.deserialize(stream)).handle
end

function Base.deepcopy_internal(handle::Handle, ::IdDict)
    return scoped(scope -> Handle(op"clone"(tensor(scope, handle))), handle.device)
end
