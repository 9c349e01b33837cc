"""
Gradients of broadcasts. The backward pass traces the function again on dual numbers, once for each
argument, so it follows the branches that the elements took, and stores no derivatives.
"""
module AnyDNNZygoteExt

using AnyDNN: AnyDNN, AnyDeviceArray, DeviceArray, DeviceStyle
using Base.Broadcast: broadcasted
using ChainRulesCore: @thunk, unthunk
using ForwardDiff: Dual, partials
using LinearAlgebra: tr
using Statistics: mean
using Zygote: Zygote, @adjoint, AContext, Numeric, _pullback, unbroadcast

seeded(x::Real) = Dual(x, one(x))

chain(dy, y::Dual) = dy * partials(y, 1)
chain(dy, _) = zero(dy)

"The gradient of argument `I` of `f`, as a function of `dy` and the arguments."
struct Partial{I, F}
    f::F
end

function (partial::Partial{I})(dy, arguments...) where {I}
    return chain(dy, partial.f(Base.setindex(arguments, seeded(arguments[I]), I)...))
end

function gradient_of(f::F, position, dy, arguments) where {F}
    x = arguments[position]
    terms = broadcasted(Partial{position, F}(f), dy, arguments...)
    x isa AbstractArray{<:AbstractFloat} && return unbroadcast(x, Broadcast.materialize(terms))
    # A sum waits for the device, and most numbers are constants whose gradient nobody asks for.
    x isa Real && !(x isa Bool) && return @thunk sum(terms)
    return nothing
end

"Whether field `i` of `f` is a number that a dual number could replace, as in any closure."
function is_replaceable(f, i)
    types = fieldtypes(Base.unwrap_unionall(Base.typename(typeof(f)).wrapper))
    is_free = types[i] isa TypeVar && Dual <: types[i].ub && count(==(types[i]), types) == 1
    return is_free && getfield(f, i) isa AbstractFloat
end

function with_seeded_field(f, i)
    fields = Any[j == i ? seeded(getfield(f, j)) : getfield(f, j) for j in 1:nfields(f)]
    generic = Base.typename(typeof(f)).wrapper
    body = Base.unwrap_unionall(generic)
    parameters = collect(Any, typeof(f).parameters)
    parameters[findfirst(==(body.types[i]), collect(body.parameters))] = typeof(fields[i])
    T = generic{parameters...}
    return @ccall jl_new_structv(T::Any, fields::Ptr{Any}, length(fields)::UInt32)::Any
end

function gradient_of_captures(f::F, dy, arguments) where {F}
    (ismutable(f) || !any(i -> is_replaceable(f, i), 1:nfields(f))) && return nothing
    gradients = ntuple(nfields(f)) do i
        is_replaceable(f, i) || return nothing
        dual = with_seeded_field(f, i)
        @thunk sum(broadcasted((dy, xs...) -> chain(dy, dual(xs...)), dy, arguments...))
    end
    return NamedTuple{fieldnames(F)}(gradients)
end

"The result of a broadcast, and the pullback to `f` and its arguments."
function broadcast_pullback(f, arguments...)
    y = broadcast(f, arguments...)
    function back(Δ)
        eltype(y) <: AbstractFloat || return nothing
        dy = unthunk(Δ)
        gradients = ntuple(i -> gradient_of(f, i, dy, arguments), length(arguments))
        return (gradient_of_captures(f, dy, arguments), gradients...)
    end
    return y, back
end

@adjoint function broadcasted(::DeviceStyle, f, arguments...)
    y, back = broadcast_pullback(f, arguments...)
    return y, Δ -> (gradients = back(Δ)) === nothing ? nothing : (nothing, gradients...)
end

@adjoint Base.map(f, x::DeviceArray, others::DeviceArray...) = broadcast_pullback(f, x, others...)

# Zygote's own rule for longer products makes arrays of dual numbers.
const Numbers = DeviceArray{<:Number}
for (A, B, C) in Iterators.product(ntuple(_ -> (Numbers, Numeric), 3)...)
    Numbers in (A, B, C) || continue
    @eval @adjoint function broadcasted(f::typeof(*), a::$A, b::$B, c::$C, others::Numeric...)
        return broadcast_pullback(f, a, b, c, others...)
    end
end

# Its rules for these sum the number's gradient at once, which waits for the device.
const Addend = Union{AbstractFloat, Signed}
for f in (+, -)
    signed = f === (+) ? identity : (-)
    @eval @adjoint function broadcasted(::$(typeof(f)), a::Numbers, b::Addend)
        return $f.(a, b), Δ -> (nothing, unbroadcast(a, Δ), @thunk($signed(sum(Δ))))
    end
    @eval @adjoint function broadcasted(::$(typeof(f)), a::Addend, b::Numbers)
        return $f.(a, b), Δ -> (nothing, @thunk(sum(Δ)), unbroadcast(b, $signed(Δ)))
    end
end

for reduce in (sum, mean)
    @eval function Zygote._pullback(
        context::AContext,
        ::$(typeof(reduce)),
        f::Function,
        x::AnyDeviceArray,
    )
        return _pullback(context, (f, x) -> $reduce(f.(x)), f, x)
    end
    @eval function Zygote._pullback(
        context::AContext,
        ::typeof(Core.kwcall),
        options::NamedTuple{(:dims,)},
        ::$(typeof(reduce)),
        f::Function,
        x::AnyDeviceArray,
    )
        y, back = _pullback(context, (f, x) -> $reduce(f.(x); options.dims), f, x)
        return y,
            Δ -> (gradients = back(Δ)) === nothing ? nothing : (nothing, nothing, gradients...)
    end
end

back_to_device(x) = Δ -> (DeviceArray{eltype(x)}(Δ; device = AnyDNN.device(x)),)
@adjoint Array(x::DeviceArray) = Array(x), back_to_device(x)
@adjoint collect(x::DeviceArray) = collect(x), back_to_device(x)

# The generic rule gives a matrix on the host.
@adjoint tr(x::DeviceArray) = tr(x), Δ -> (Δ .* one(x),)

@adjoint function repeat(x::AnyDeviceArray; inner = (), outer = ())
    return AnyDNN.pullback(t -> AnyDNN.repeated(t, inner, outer), x)
end

end
