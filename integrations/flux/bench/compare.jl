# Times Flux on AnyDNN beside the same work in C++. Every round is synchronised.
using AnyDNN, Flux

include("reference.jl")

cpu_seconds() = @ccall(clock()::Clong) / 1.0e6

function measure(work, rounds)
    run(times) = for _ in 1:times
        work()
        AnyDNN.synchronize()
    end
    run(5)
    GC.gc()
    kernels, cpu, wall = AnyDNN.counters().kernels_launched, cpu_seconds(), time()
    run(rounds)
    GC.gc(false) # finalisers are part of the cost
    kernels = (AnyDNN.counters().kernels_launched - kernels) ÷ rounds
    return (; kernels, cpu = (cpu_seconds() - cpu) / rounds, wall = (time() - wall) / rounds)
end

"The work, and how many array operations it is made of."
function work_named(name, width, batch)
    x, h, c = (gpu(randn(Float32, width, batch)) for _ in 1:3)
    dense, cell = gpu(Dense(width => width)), gpu(LSTMCell(width => width))
    name == "additions" && return () -> foldl((sum, _) -> sum .+ h, 1:100; init = x), 100
    name == "dense" && return () -> dense(x), 2
    return () -> cell(x, (h, c)), 9 # two products, three broadcasts and four views
end

function compare(name; width, batch, rounds)
    work, operations = work_named(name, width, batch)
    best(run) = argmin(result -> result.cpu, [run() for _ in 1:3])
    julia, cpp = best(() -> measure(work, rounds)),
        best(() -> reference(name; width, batch, rounds))
    microseconds(seconds) = round(1.0e6 * seconds; digits = 2)
    println("$name, $width wide, batch of $batch")
    for (language, (; kernels, wall, cpu)) in ("Julia" => julia, "C++  " => cpp)
        println(
            "  $language $kernels kernels, $(microseconds(wall)) µs, $(microseconds(cpu)) µs of CPU",
        )
    end
    println("  difference per operation: $(microseconds((julia.cpu - cpp.cpu) / operations)) µs")
    return nothing
end

println("The best of three on $(AnyDNN.device().id)")
compare("dense"; width = 500, batch = 1000, rounds = 50)
compare("lstm"; width = 256, batch = 64, rounds = 200)
# So little work that the difference is the adapter's.
compare("dense"; width = 8, batch = 4, rounds = 20_000)
compare("lstm"; width = 8, batch = 4, rounds = 10_000)
compare("additions"; width = 8, batch = 4, rounds = 2000)
