# Activations, softmax and dropout. Activations that are not listed are traced.

@elementwise NNlib.sigmoid "sigmoid"
@elementwise NNlib.sigmoid_fast "sigmoid"
@elementwise NNlib.logsigmoid "log_sigmoid"
@elementwise NNlib.gelu_tanh "gelu_tanh"
@elementwise NNlib.swish "silu"
@elementwise NNlib.mish "mish"
@elementwise NNlib.selu "selu"
NNlib.relu(x::AnyDNN.Traced{T}) where {T} = AnyDNN.apply(NNlib.relu, op"relu", T, x)

# In place, as NNlib allows, so that a product and its activation store one array.
function NNlib.bias_act!(σ::Function, x::DeviceArray{<:AbstractFloat}, bias)
    bias === true && error("bias=true is not accepted")
    activation = NNlib.fast_act(σ, x)
    bias === false && return σ === identity ? x : (x .= activation.(x))
    fits = ndims(bias) <= ndims(x) && all(d -> size(bias, d) in (1, size(x, d)), 1:ndims(bias))
    return fits ? (x .= activation.(x .+ bias)) : activation.(x .+ bias)
end

function log_normalised(t::Tensor, dims::Vector{Int})
    length(dims) == 1 && return op"log_softmax"(t, -dims[1])
    return op"sub"(t, isempty(dims) ? t : op"logsumexp"(t, -dims, true))
end
function normalised(t::Tensor, dims::Vector{Int})
    return length(dims) == 1 ? op"softmax"(t, -dims[1]) : op"exp"(log_normalised(t, dims))
end

along(f, x, dims) = t -> f(cast(t, float(eltype(x))), AnyDNN.reduced_dimensions(dims, ndims(x)))

for (name, f) in (:softmax => normalised, :logsoftmax => log_normalised)
    @eval NNlib.$name(x::AnyDeviceArray; dims = 1) = compute(along($f, x, dims), x)
    @eval function NNlib.$(Symbol(name, :!))(y::DeviceArray, x::AnyDeviceArray; dims = 1)
        return y .= NNlib.$name(x; dims)
    end
    @eval ChainRulesCore.rrule(
        ::typeof(NNlib.$name),
        x::DeviceArray{<:AbstractFloat};
        dims = 1,
    ) = rule(along($f, x, dims), x)
end

"The function that drops elements, or whole slices outside `dims`."
function dropping(rng::AbstractRNG, x, p::Real, dims)
    0 <= p <= 1 || throw(ArgumentError("dropout expects a probability 0 <= p <= 1, got $p"))
    key = AnyDNN.random_key(rng)
    dims isa Colon && return t -> op"dropout"(t, p, key)
    shape = [d in dims ? size(x, d) : 1 for d in ndims(x):-1:1]
    return t -> op"mul"(t, op"dropout"(op"ones"(shape, eltype(x), t.scope), p, key))
end

function NNlib.dropout(rng::AbstractRNG, x::DeviceArray{<:AbstractFloat}, p::Real; dims = :)
    return iszero(p) ? x : compute(dropping(rng, x, p, dims), typeof(x), x)
end

function ChainRulesCore.rrule(
    ::typeof(NNlib.dropout),
    rng::AbstractRNG,
    x::DeviceArray{<:AbstractFloat},
    p::Real;
    dims = :,
)
    iszero(p) && return x, dy -> (NoTangent(), NoTangent(), dy, NoTangent())
    return rule(dropping(rng, x, p, dims), x; before = 1, after = 1)
end
