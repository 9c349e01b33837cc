using Flux
using Flux: Zygote

"Device gradients match the host's, leaf by leaf."
function same_gradient(actual, expected::AbstractArray{<:Number})
    return actual isa AbstractArray &&
        AnyDNN.find_device(actual) !== nothing &&
        size(actual) == size(expected) &&
        all_close(Array(actual), expected; rtol = 1.0e-4)
end
function same_gradient(actual, expected::Union{Tuple, NamedTuple})
    return all(map(same_gradient, actual, expected))
end
same_gradient(actual, expected::Number) = is_close(float(actual), float(expected); rtol = 1.0e-4)
same_gradient(actual, ::Nothing) = actual === nothing

"Whether `f` has the same value and gradients on the device as on the host."
Base.@nospecializeinfer function differentiates(@nospecialize(f), @nospecialize(arguments...))
    expected, host_back = Zygote.pullback(f, deepcopy(arguments)...)
    actual, back = Zygote.pullback(f, gpu(arguments)...)
    seed = expected isa Number ? one(expected) : randn(eltype(expected), size(expected))
    return same_gradient(actual, expected) && same_gradient(back(gpu(seed)), host_back(seed))
end

macro differentiate(names, expression)
    variables = names isa Symbol ? [names] : names.args
    call = :(differentiates(($(variables...),) -> $expression, $(variables...)))
    return esc(Expr(:macrocall, Symbol("@test"), __source__, call))
end
