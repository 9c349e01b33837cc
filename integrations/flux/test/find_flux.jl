"Looks for Flux on the load path, in the project that FLUX_PROJECT names, and in the default one."
function find_flux()
    haskey(ENV, "FLUX_PROJECT") && push!(LOAD_PATH, ENV["FLUX_PROJECT"])
    push!(LOAD_PATH, "@v#.#")
    found = Base.find_package("Flux") !== nothing
    found || println("Skipped: Flux is not installed; FLUX_PROJECT can name a project that has it")
    return found
end
