module AnyDNNAdaptExt

using AnyDNN: DeviceArray
import Adapt

function Adapt.adapt_storage(::Type{A}, x::AbstractArray) where {A <: DeviceArray}
    return isbits(x) ? x : convert(A, x)
end

end
