module AnyDNNOptimisersExt

using AnyDNN: DeviceArray
import Optimisers

Optimisers.maywrite(::DeviceArray) = true

end
