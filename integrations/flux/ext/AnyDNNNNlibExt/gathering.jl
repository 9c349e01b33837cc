# Gather and scatter, on arrays seen as matrices whose columns the indices name. An index that is
# out of range raises at the next wait.

"Positions from 0 among the dimensions of `x` that follow the first `leading`."
function columns_named(scope::Scope, index::AbstractArray, x, leading::Int)
    cartesian = eltype(index) <: Tuple ? CartesianIndex.(index) : index
    return AnyDNN.positions(scope, cartesian, size(x)[leading + 1:end])
end

function as_columns(t::Tensor, leading::Int)
    return reshape(t, (prod(size(t)[1:leading]), prod(size(t)[leading + 1:end])))
end

function NNlib.gather!(y::OnDevice, x::AbstractArray, index::AbstractArray)
    leading = NNlib.scatter_dims(x, y, index)
    scoped(AnyDNN.device(y)) do scope
        table = as_columns(tensor(scope, x), leading)
        taken = op"index_select"(table, 0, columns_named(scope, index, x, leading))
        assign!(y, reshape(taken, size(y)))
    end
    return y
end

"`combination` is that of `scatter_reduce`."
function reduce_into(y::Tensor, x::Tensor, columns::Tensor, combination::Int)
    return op"scatter_reduce"(y, 0, op"unsqueeze"(columns, 1), x, combination, true)
end

combined(::typeof(+), y, x, columns) = op"index_add"(y, 0, columns, x)
combined(::typeof(-), y, x, columns) = combined(+, y, op"neg"(x), columns)
combined(::typeof(*), y, x, columns) = reduce_into(y, x, columns, 1)
combined(::typeof(/), y, x, columns) = op"div"(y, combined(*, op"full_like"(y, 1), x, columns))
combined(::typeof(max), y, x, columns) = reduce_into(y, x, columns, 3)
combined(::typeof(min), y, x, columns) = reduce_into(y, x, columns, 4)

function scattered(op, y::Tensor, x::Tensor, index::AbstractArray, leading::Int)
    columns = columns_named(y.scope, index, y, leading)
    sources = as_columns(cast(x, eltype(y)), leading)
    return reshape(combined(op, as_columns(y, leading), sources, columns), size(y))
end

const Combination = Union{typeof.((+, -, *, /, max, min))...}

function NNlib.scatter!(op::Combination, y::OnDevice, x::AbstractArray, index::AbstractArray)
    leading = NNlib.scatter_dims(y, x, index)
    scoped(AnyDNN.device(y)) do scope
        assign!(y, scattered(op, tensor(scope, y), AnyDNN.any_tensor(scope, x), index, leading))
    end
    return y
end

function NNlib.∇scatter_src(
    op::Union{typeof(*), typeof(/)},
    dy,
    y,
    x::DeviceArray,
    index::AbstractArray,
)
    leading = NNlib.scatter_dims(y, x, index)
    product(t) = scattered(op, op"ones"(reverse(size(y)), eltype(x), t.scope), t, index, leading)
    return pullback(product, x)[2](unthunk(dy))[1]
end
