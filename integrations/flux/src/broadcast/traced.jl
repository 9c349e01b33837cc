# The number that a broadcast function is called on. It stands for all elements of a tensor at once,
# and arithmetic on it records elementwise operations, which the library fuses.

struct Step
    op::Operation
    arguments::NTuple{3, Value}
    result::Ptr{Cvoid}
end

"The state of one broadcast."
mutable struct Trace
    const scope::Scope
    # What was recorded, so that the paths through a function share their common steps.
    const steps::Vector{Step}
    # The conditions that the current path assumes.
    const decisions::Vector{Pair{Ptr{Cvoid}, Bool}}
    paths::Int
end

Trace(scope::Scope) = Trace(scope, Step[], Pair{Ptr{Cvoid}, Bool}[], 0)

"A tensor's elements as Julia's type `T` or, without a trace, a constant."
struct Traced{T} <: Real
    trace::Union{Nothing, Trace}
    pointer::Ptr{Cvoid}
    constant::T
end

Traced{T}(trace::Trace, t::Tensor) where {T} = Traced{T}(trace, t.pointer, zero(T))

is_constant(x::Traced) = x.trace === nothing
element_type(::Traced{T}) where {T} = T
tensor(x::Traced) = Tensor(x.pointer, x.trace.scope)

function argument(scope::Scope, x::Traced)
    return is_constant(x) ? argument(scope, x.constant) : Value(TENSOR; x.pointer)
end

function Base.show(io::IO, x::Traced{T}) where {T}
    return is_constant(x) ? show(io, x.constant) : print(io, "Traced{$T}")
end

function record(trace::Trace, op::Operation, values::NTuple{N, Value}) where {N}
    padded = ntuple(i -> i <= N ? values[i] : Value(NONE), Val(3))
    for step in trace.steps
        step.op === op && step.arguments === padded && return step.result
    end
    result = call(op, trace.scope, values, Val(1))[1].pointer
    push!(trace.steps, Step(op, padded, result))
    return result
end

"Records an operation with a result of type `T`."
function record(::Type{T}, trace::Trace, op::Operation, arguments::Vararg{Any, N}) where {T, N}
    return Traced{T}(trace, record(trace, op, pack(trace.scope, arguments)), zero(T))
end

"Whether `x` has memory of its own, which no array has."
is_fresh(x::Traced) = !is_constant(x) && any(step -> step.result == x.pointer, x.trace.steps)

"Records `op`, or calls its equal `f` if all is constant. The result has the type `T`."
function apply(f::F, op::Operation, ::Type{T}, x::Traced) where {F, T}
    return is_constant(x) ? Traced{T}(f(x.constant)) : record(T, x.trace, op, x)
end

function apply(f::F, op::Operation, ::Type{T}, a::Traced, b::Traced) where {F, T}
    trace = is_constant(a) ? b.trace : a.trace
    return trace === nothing ? Traced{T}(f(a.constant, b.constant)) : record(T, trace, op, a, b)
end

const Constant = Union{AbstractFloat, Integer, Rational, AbstractIrrational}

Traced{T}(x::Constant) where {T} = Traced{T}(nothing, C_NULL, convert(T, x))
Traced{T}(x::Traced{T}) where {T} = x

function Traced{T}(x::Traced{S}) where {T, S}
    is_constant(x) && return Traced{T}(x.constant)
    device = x.trace.scope.device
    storable(T, device) === storable(S, device) && return Traced{T}(x.trace, x.pointer, zero(T))
    return record(T, x.trace, op"cast", x, T)
end

Base.promote_rule(::Type{Traced{T}}, ::Type{Traced{S}}) where {T, S} = Traced{promote_type(T, S)}
function Base.promote_rule(::Type{Traced{T}}, ::Type{S}) where {T, S <: Constant}
    return Traced{promote_type(T, S)}
end
Base.promote_rule(::Type{S}, ::Type{Traced{T}}) where {T, S <: AbstractIrrational} = Traced{
    promote_type(T, S),
}

for T in Base.uniontypes(Element)
    @eval (::Type{$T})(x::Traced) = Traced{$T}(x)
    @eval Base.convert(::Type{$T}, x::Traced) = Traced{$T}(x)
end
Base.AbstractFloat(x::Traced{T}) where {T} = Traced{float(T)}(x)

for f in (:eps, :typemin, :typemax, :floatmin, :floatmax)
    @eval Base.$f(::Type{Traced{T}}) where {T} = Traced{T}($f(T))
end
