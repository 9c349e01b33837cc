# Runs reference.cpp, which `./dev build flux_reference` puts beside the library.

reference_program() = joinpath(dirname(AnyDNN.libanydnn), "..", "bin", "flux_reference")

"The kernels and seconds of one round of the named work in C++, on the current device."
function reference(name; width, batch, rounds = 1)
    command = addenv(
        `$(reference_program()) $name $width $batch $rounds`,
        "ANYDNN_DEVICE" => AnyDNN.device().id,
    )
    kernels, cpu, wall = parse.(Float64, split(read(command, String)))
    return (; kernels = Int(kernels), cpu, wall)
end
