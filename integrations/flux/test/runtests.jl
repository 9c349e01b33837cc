# `Pkg.test("AnyDNN")` runs every group, and its `test_args` name some. They run on the default
# device, or on each of those that ANYDNN_TEST_DEVICES lists.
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

@testset verbose = true "AnyDNN" begin
    @testset "$id" for id in split(get(() -> AnyDNN.device().id, ENV, "ANYDNN_TEST_DEVICES"), ',')
        AnyDNN.device!(id)
        @testset "$file" for group in groups, file in GROUPS[group]
            Random.seed!(1)
            group == :flux && !has_flux ? (@test_skip has_flux) : include("$file.jl")
        end
    end
end
