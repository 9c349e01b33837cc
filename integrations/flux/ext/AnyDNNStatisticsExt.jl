module AnyDNNStatisticsExt

using AnyDNN: @op_str, AnyDeviceArray, cast, compute, reduced_dimensions
using Base.Broadcast: broadcasted
import Statistics

function Statistics.mean(f, x::AnyDeviceArray; dims = :)
    count = prod(d -> size(x, d), reduced_dimensions(dims, ndims(x)); init = 1)
    # Float16 could hold neither the sum nor the count.
    T = Base.promote_op(f, eltype(x))
    total = sum(T === Float16 ? Float32 ∘ f : f, x; dims)
    finish(sum) = T === Float16 ? Float16(sum / count) : sum / count
    return dims isa Colon ? finish(total) : finish.(total)
end
Statistics.mean(x::AnyDeviceArray; dims = :) = Statistics.mean(identity, x; dims)

function Statistics.var(
    x::AnyDeviceArray{T};
    corrected::Bool = true,
    mean = nothing,
    dims = :,
) where {T}
    along = reduced_dimensions(dims, ndims(x))
    result = if mean === nothing && !isempty(along)
        compute(t -> op"var"(cast(t, float(T)), -along, true, Int(corrected)), x)
    else
        count = prod(d -> size(x, d), along; init = 1)
        deviations = broadcasted(-, x, something(mean, x))
        wide = mapreduce(d -> abs2(d * 1.0f0), +, deviations; dims = along)
        float(T).(wide ./ (count - corrected))
    end
    return dims isa Colon ? only(Array(result)) : result
end
Statistics.std(x::AnyDeviceArray; options...) = sqrt.(Statistics.var(x; options...))

end
