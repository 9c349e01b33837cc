# Tracing a function that branches. It runs once for each path through it, and the results are
# merged by selections.

const MOST_PATHS = 1024
const MOST_DECISIONS = 64

"A function that cannot be broadcast on a device, and the reason."
struct TraceError <: Exception
    f::Any
    reason::String
end

function Base.showerror(io::IO, e::TraceError)
    return print(io, "TraceError: `", e.f, "` cannot be broadcast on a device: ", e.reason)
end

function too_many_branches()
    return ErrorException(
        "it has over $MOST_PATHS paths or $MOST_DECISIONS conditions on one, " *
            "as a loop does whose end depends on the element",
    )
end

const DRAWS_RANDOM = "it draws a random number, which all elements would share; use `rand!`"

Random.rand(::AbstractRNG, ::Random.SamplerType{<:Traced}) = error(DRAWS_RANDOM)

"The outcome of a condition on the current path. A new one is true first."
function decide(condition::Traced{Bool})
    is_constant(condition) && return condition.constant
    decisions = condition.trace.decisions
    for (pointer, outcome) in decisions
        pointer == condition.pointer && return outcome
    end
    length(decisions) < MOST_DECISIONS || throw(too_many_branches())
    push!(decisions, condition.pointer => true)
    return true
end

lift(x::Traced) = x
lift(x::Element) = Traced{typeof(x)}(x)
lift(x) = error("it returns a $(typeof(x)), but a device holds only $Element")

function select(condition::Traced{Bool}, a::Traced{T}, b::Traced{T}) where {T}
    a === b && return a
    trace = condition.trace
    if is_constant(a) && is_constant(b)
        T === Bool &&
            return a.constant ? condition : record(Bool, trace, op"logical_not", condition)
        a = record(T, trace, op"full_like", Traced{T}(condition), a) # two numbers have no type
    end
    return record(T, trace, op"where", condition, a, b)
end
select(condition::Traced{Bool}, a::Traced, b::Traced) = select(condition, promote(a, b)...)

"The merged results of all paths that agree with the decisions so far."
function follow_paths(trace::Trace, @nospecialize(f), arguments::Vector{Any})
    (trace.paths += 1) <= MOST_PATHS || throw(too_many_branches())
    known = length(trace.decisions)
    on_path(x) = x isa Traced{Bool} ? decide(x) : x
    # Splatting costs as much as recording an operation.
    result = if length(arguments) == 1
        lift(f(on_path(arguments[1])))
    elseif length(arguments) == 2
        lift(f(on_path(arguments[1]), on_path(arguments[2])))
    else
        lift(f(map(on_path, arguments)...))
    end
    while length(trace.decisions) > known
        condition, _ = trace.decisions[end]
        trace.decisions[end] = condition => false
        otherwise = follow_paths(trace, f, arguments)
        pop!(trace.decisions)
        result = select(Traced{Bool}(trace, condition, false), result, otherwise)
    end
    return result
end

function explain(e::MethodError)
    any(x -> x isa Traced, e.args) || return nothing
    types = join((x isa Traced ? "traced $(element_type(x))" : typeof(x) for x in e.args), ", ")
    return "`$(e.f)` has no method for ($types). Elements reach it as a subtype of `Real`, " *
        "so it must accept any `Real`, and be made of functions that the device has"
end
explain(e::ErrorException) = e.msg
explain(::Union{DeviceError, InterruptException}) = nothing
explain(e) = "on one of its paths it throws " * first(split(sprint(showerror, e), '\n'))

"`f` of the arguments, which may be traced."
function evaluate(trace::Trace, @nospecialize(f), arguments::Vector{Any})
    any(x -> x isa Traced, arguments) || return f(arguments...)
    trace.paths = 0
    try
        return follow_paths(trace, f, arguments)
    catch e
        reason = explain(e)
        reason === nothing ? rethrow() : throw(TraceError(f, reason))
    end
end
