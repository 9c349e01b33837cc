# `Pkg.test("AnyDNN")` runs every group on the default device, and its `test_args` name some.
push!(LOAD_PATH, "@stdlib") # Pkg would want a registry for Statistics, which Julia ships
using AnyDNN, LinearAlgebra, Random, Serialization, Statistics, Test

const GROUPS = (
    arrays = ["bindings", "arrays", "indexing", "reductions", "linear_algebra"],
    tracer = ["tracer"],
    collector = ["collector"],
    flux = ["flux/nnlib", "flux/gradients", "flux/models", "flux/usage"],
)

include("find_flux.jl")
include("support.jl")

groups = isempty(ARGS) ? keys(GROUPS) : Symbol.(ARGS)
has_flux = :flux in groups && find_flux()
has_flux && include("flux/support.jl")

@testset verbose = true "AnyDNN on $(AnyDNN.device().id)" begin
    @testset "$file" for group in groups, file in GROUPS[group]
        Random.seed!(1)
        group == :flux && !has_flux ? (@test_skip has_flux) : include("$file.jl")
    end
end
