# Random numbers. The device makes them from one key, which any of Julia's generators gives, so
# `Random.seed!` repeats them.

random_key(rng::AbstractRNG) = rand(rng, Int64)

function fill_random!(draw, x::DeviceArray)
    scoped(scope -> assign!(x, draw(reverse(size(x)), scope)), device(x))
    return x
end

function Random.rand!(
    rng::AbstractRNG,
    x::DeviceArray,
    ::Random.SamplerTrivial{Random.CloseOpen01{T}},
) where {T}
    return fill_random!((shape, scope) -> op"rand"(shape, T, scope, random_key(rng)), x)
end

for (f, operation) in (:randn! => op"randn", :randexp! => op"exponential")
    @eval function Random.$f(rng::AbstractRNG, x::DeviceArray{T}) where {T <: AbstractFloat}
        return fill_random!((shape, scope) -> $operation(shape, T, scope, random_key(rng)), x)
    end
end

function Random.rand!(rng::AbstractRNG, x::DeviceArray{T}, range::Random.SamplerRangeNDL) where {T}
    low, high = convert(T, range.a), convert(T, range.a + (range.s - 1) % typeof(range.a))
    return fill_random!(x) do shape, scope
        op"randint"(Int(low), Base.checked_add(Int(high), 1), shape, Int, scope, random_key(rng))
    end
end

function Random.rand!(rng::AbstractRNG, x::DeviceArray, ::Random.SamplerType{T}) where {T <:
    Integer}
    T === Int64 &&
        throw(ArgumentError("drawing Int64 on a device needs a range of under 2^63 values"))
    return Random.rand!(rng, x, Int(typemin(T)):Int(typemax(T)))
end
