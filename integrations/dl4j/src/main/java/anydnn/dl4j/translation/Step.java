package anydnn.dl4j.translation;

/** The forward pass of a layer, a preprocessor or a kind of dropout. */
interface Step {
  Step NONE = (pass, x) -> x;

  Signal forward(Pass pass, Signal x);

  default Step then(Step next) {
    return (pass, x) -> next.forward(pass, forward(pass, x));
  }
}
