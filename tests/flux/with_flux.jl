# Runs the script that the first argument names, or tells ctest that it was skipped.
include("../../integrations/flux/test/find_flux.jl")

find_flux() || exit(77)
include(popfirst!(ARGS))
