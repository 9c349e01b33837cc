module AnyDNNSpecialFunctionsExt

using AnyDNN: @elementwise
import SpecialFunctions

@elementwise SpecialFunctions.erf "erf"
@elementwise SpecialFunctions.erfc "erfc"
@elementwise SpecialFunctions.erfcx "erfcx"
@elementwise SpecialFunctions.erfinv "erfinv"
@elementwise SpecialFunctions.loggamma "lgamma"
@elementwise SpecialFunctions.digamma "digamma"

end
