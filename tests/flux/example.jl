# One epoch of the example, on the real data.
using Test

root = normpath(@__DIR__, "..", "..")
data = readchomp(`$root/examples/fashion_mnist/fetch-data $root/.deps/fashion-mnist`)
push!(ARGS, data, "1")
@test include("$root/examples/flux/fashion_mnist.jl") > 0.84
