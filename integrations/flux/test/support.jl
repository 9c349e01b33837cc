# Most tests run one function on host arrays and on device arrays, and compare.

on_device(x::AbstractArray{T}) where {T} = DeviceArray{AnyDNN.storable(T, AnyDNN.device())}(x)
on_device(x) = x

"Results agree in type, in size, in their NaNs, and to 1e-5 in each float32 element."
function same(actual::AbstractArray, expected::AbstractArray{T}; tolerance...) where {T}
    AnyDNN.find_device(actual) === nothing && T <: Real && return false
    eltype(actual) === AnyDNN.storable(T, AnyDNN.device()) || return false
    return size(actual) == size(expected) && all_close(Array(actual), expected; tolerance...)
end
function same(actual::Tuple, expected::Tuple)
    return length(actual) == length(expected) && all(map(same, actual, expected))
end
same(actual, expected) = typeof(actual) === typeof(expected) && is_close(actual, expected)

function all_close(actual, expected; tolerance...)
    return all(i -> is_close(actual[i], expected[i]; tolerance...), eachindex(actual))
end

is_close(a, b; _...) = a == b
function is_close(
    a::AbstractFloat,
    b::AbstractFloat;
    rtol = a isa Float16 ? 4.0e-3 : a isa Float32 ? 1.0e-5 : 1.0e-12,
)
    return isapprox(a, b; rtol, atol = rtol, nans = true)
end

Base.@nospecializeinfer function agrees(@nospecialize(f), @nospecialize(arguments...))
    moved = Any[on_device(x) for x in arguments]
    return same(f(moved...), f(deepcopy(arguments)...))
end

"`@agree (x, y) x .+ y` checks that the expression gives the same on the device as on the host."
macro agree(names, expression)
    variables = names isa Symbol ? [names] : names.args
    call = :(agrees(($(variables...),) -> $expression, $(variables...)))
    return esc(Expr(:macrocall, Symbol("@test"), __source__, call))
end

"How much each counter rises while `f` runs and its work is done."
function counted(f)
    AnyDNN.synchronize()
    before = AnyDNN.counters()
    result = f()
    GC.@preserve result AnyDNN.synchronize()
    return map(-, AnyDNN.counters(), before)
end

include("../bench/reference.jl")

"""
Checks that a warm `step` builds no plan, compiles nothing and launches the same kernels, whenever
the collector runs, and at most 1.5 times as many as `name` in C++. The step must call its argument
wherever it allows a collection.
"""
function test_ignores_collector(step, name; width, batch)
    never() = nothing
    rng = Xoshiro(7)
    at_random() = rand(rng) < 0.4 && GC.gc(false)
    GC.enable(false)
    warm = try
        [counted(() -> step(never)) for _ in 1:5][end]
    finally
        GC.enable(true)
    end
    for pause in (never, at_random, () -> GC.gc(false)), _ in 1:4
        counts = counted(() -> (result = step(pause); pause(); result))
        @test (counts.plans_built, counts.kernels_compiled) == (0, 0)
        @test counts.kernels_launched == warm.kernels_launched > 0
    end
    if isfile(reference_program())
        kernels = reference(name; width, batch).kernels
        println("$name: $(warm.kernels_launched) kernels from Julia, $kernels from C++")
        @test warm.kernels_launched <= 1.5 * kernels
    else
        @test_skip isfile(reference_program())
    end
end
