// What passes between a kernel, compiled for the host, and the emulated chip. Kernels include this
// too, so it includes nothing.
#pragma once

namespace doubles {

/// Instructions at which threads wait for each other.
enum class Meeting { Barrier, WaveBarrier, Permute, WmmaRdna3, WmmaRdna4, Mfma };

/// One thread's registers at such an instruction.
struct Registers {
  Meeting meeting;
  int source;  // for Permute: the lane whose `word` this one gets
  int word;
  bool bfloat;
  unsigned short a[16], b[16];
  float c[8];
};

struct Machine {
  unsigned group, thread;
  void (*meet)(Registers*);
};

/// What a real code object's metadata would say, and its code.
struct CodeObject {
  const char* target;
  unsigned threads;
  int parameters;
  const int* parameter_bytes;
  const bool* is_pointer;
  char *shared_begin, *shared_end;
  void (*run)(const Machine*, void** parameters);
};

}  // namespace doubles
