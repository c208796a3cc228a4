/* The commands and their options, as data. */
#include "cli/cli.h"

#define FIELD(kind, name) OPTION_##kind, offsetof(CliOptions, name)

static const Option general_options[] = {
    {"diagnostics", NULL, "FORM", FIELD(TEXT, diagnostics),
     "text (coloured on a terminal), plain, color, or json: one object a line"},
    {"help", "h", NULL, FIELD(SWITCH, help), "show the options of a command"},
    {0},
};

static const Option output_options[] = {
    {"output", "o", "FILE", FIELD(TEXTS, outputs),
     "by extension: .ptx .cubin .o .so .h .json .npubin .ir .ll .s"},
    {"write-depfile", "MD", NULL, FIELD(SWITCH, write_depfile),
     "list the inputs for make, in the first output's name with .d"},
    {"depfile", "MF", "FILE", FIELD(TEXT, depfile), "list them in FILE"},
    {"jobs", "j", "N", FIELD(NUMBER, jobs), "how many kernels of a manifest to compile at once"},
    {0},
};

static const Option argument_options[] = {
    {"device", NULL, "DEVICE", FIELD(TEXT, device),
     "cpu (default), cuda, or sim: a simulated GPU that checks for races"},
    {"no-hints", NULL, NULL, FIELD(SWITCH, no_hints),
     "give the arguments bare types, without the promises :16 and :1"},
    {"seed", NULL, "N", FIELD(NUMBER, seed),
     "for random arrays, and for the order in which the simulator runs warps"},
    {"rtol", NULL, "X", FIELD(TEXT, rtol),
     "the relative tolerance of comparisons; by default it suits the type"},
    {"atol", NULL, "X", FIELD(TEXT, atol), "the absolute one"},
    {"quiet", "q", NULL, FIELD(SWITCH, quiet), "print no summaries and no progress"},
    {0},
};

static const Option run_options[] = {
    {"save", NULL, "NAME=F.npy", FIELD(PAIRS, saves), "write an array as the kernel left it"},
    {"expect", NULL, "NAME=F.npy", FIELD(PAIRS, expectations), "fail unless an array ends up like this one"},
    {"no-checks", NULL, NULL, FIELD(SWITCH, no_checks),
     "run what an output would hold: no prints, assertions or CPU bounds checks"},
    {"plain-entry", NULL, NULL, FIELD(SWITCH, plain_entry),
     "run the entry of a .ptx output, not the C function's variants"},
    {"ptx", NULL, "FILE", FIELD(TEXT, ptx), "run this text, an edited copy of what --dump=ptx printed"},
    {"stats", NULL, NULL, FIELD(SWITCH, stats),
     "sim: bytes, sector use and bank conflicts for each source line"},
    {"stats-json", NULL, "FILE", FIELD(TEXT, stats_json), "sim: write those and further counts as JSON"},
    {"sm-count", NULL, "N", FIELD(NUMBER, sm_count), "sim: the number of multiprocessors (4)"},
    {"allow-races", NULL, NULL, FIELD(SWITCH, allow_races), "sim: let programs race on global memory"},
    {0},
};

static const Option timing_options[] = {
    {"sweep", NULL, "NAME=VALUES", FIELD(SETTINGS, sweeps),
     "a variable for arguments and shapes: 64,100,256, or 64..4096 (doubling), or 64..4096+64"},
    {"at", NULL, "A=1,B=2", FIELD(TEXTS, points), "one point: a value for each of several variables"},
    {"time", NULL, "MS", FIELD(NUMBER, milliseconds),
     "how long to measure each kernel (bench: 100, tune: 20)"},
    {"warm-cache", NULL, NULL, FIELD(SWITCH, warm_cache), "do not flush the caches before each launch"},
    {0},
};

static const Option bench_options[] = {
    {"flops", NULL, "EXPR", FIELD(TEXT, flops), "the operations of one launch, as in '2*M*N*K', for TFLOP/s"},
    {"bytes", NULL, "EXPR", FIELD(TEXT, bytes),
     "the bytes that one launch moves; by default, the arrays read and written"},
    {"output", "o", "FILE", FIELD(TEXTS, outputs), "the results as .csv or .json, or a plot as .svg"},
    {0},
};

static const Option tune_options[] = {
    {"output", "o", "FILE", FIELD(TEXTS, outputs), "the tuning file to write, or to add to"},
    {"config", NULL, "A=1,B=2", FIELD(TEXTS, configs),
     "one config to try: constexprs, num_warps and num_stages"},
    {"try", NULL, "NAME=VALUES", FIELD(SETTINGS, tries),
     "values to try for one of those, in every combination"},
    {"key", NULL, "NAME", FIELD(TEXTS, keys),
     "a parameter that picks the config; by default autotune's key, or the variables"},
    {"jobs", "j", "N", FIELD(NUMBER, jobs), "how many configs to compile at once"},
    {"again", NULL, NULL, FIELD(SWITCH, again), "also tune the points that the file already has"},
    {0},
};

static const Option export_options[] = {
    {"op", NULL, "DESCRIPTION", FIELD(TEXTS, export.descriptions),
     "an op: NAME(INPUTS) -> OUTPUTS with grid=EXPR, PARAMETER=EXPR..."},
    {"ops", NULL, "FILE", FIELD(TEXTS, export.description_files), "a file of such descriptions, one a line"},
    {"to", NULL, "FRAMEWORKS", FIELD(LIST, export.frameworks),
     "tensorflow, torch, jax, ascend, or several with commas"},
    {"dtype", NULL, "TYPES", FIELD(LIST, export.types),
     "the types, with commas, of tensors that have none (fp32)"},
    {"python", NULL, "PATH", FIELD(TEXT, export.python), "the Python that has TensorFlow or JAX (python3)"},
    {"output", "o", "FOLDER", FIELD(TEXTS, outputs), "the Python package to write"},
    {0},
};

const Command commands[] = {
    {"",
     command_compile,
     false,
     "FILE [options] -o OUT [-o OUT]...",
     "Compile the Triton kernels in a .tri or .py file, or those that a .kernels manifest lists. Host code "
     "is never run.",
     "tritonc add.tri -T '*_ptr=*fp32' -T n=i32 -D BLOCK=1024 -o add.ptx\n"
     "tritonc add.tri -s '*fp32,*fp32,*fp32,i32,1024' -t sm_80,sm_90a -g 'cdiv(n, BLOCK)' -o add.o -o "
     "add.h\n"
     "tritonc app.kernels -t cpu,sm_90a -o app.o -o app.h -MD\n",
     {{"Outputs", output_options}, {"Compiling", compile_options}, {"General", general_options}}},
    {"check",
     command_check,
     false,
     "FILE... [options]",
     "Report the errors of every kernel, and write nothing. With --target, --explain or --werror the back "
     "end runs "
     "too, and with --werror also ptxas.",
     "tritonc check kernels/*.tri --diagnostics=json\n"
     "tritonc check matmul.tri -t sm_80,sm_90a --werror\n",
     {{"Compiling", compile_options}, {"General", general_options}}},
    {"run",
     command_run,
     true,
     "FILE --grid X[,Y[,Z]] [options] NAME=VALUE...",
     "Run one kernel, from source or from a .npubin. A VALUE is a Python literal, a .npy file, a new array "
     "(zeros, ones, range or random, as in random:fp16:128,64), or @NAME for the array of another argument.",
     "tritonc run add.tri --grid 1 x=x.npy y=ones:fp32:1000 out=zeros:fp32:1000 n=1000 "
     "BLOCK=1024\n"
     "tritonc run softmax.tri --device sim -t sm_90a --grid 8 --stats x=x.npy y=@x n=781 --expect "
     "y=want.npy\n",
     {{"Arguments", argument_options},
      {"Running", run_options},
      {"Compiling", compile_options},
      {"General", general_options}}},
    {"bench",
     command_bench,
     true,
     "FILE --grid EXPR [options] NAME=VALUE...",
     "Time one kernel on cpu or cuda, with arguments as for run.",
     "tritonc bench add.tri --grid 'cdiv(n, BLOCK)' --sweep n=4096..16777216 x=random:fp32:n y=random:fp32:n "
     "out=zeros:fp32:n -o add.svg\n",
     {{"Benchmarking", bench_options},
      {"Timing", timing_options},
      {"Arguments", argument_options},
      {"Compiling", compile_options},
      {"General", general_options}}},
    {"tune",
     command_tune,
     true,
     "FILE --grid EXPR -o FILE.tuning [options] NAME=VALUE...",
     "Find the fastest config of one kernel at each point, for --tuned. Configs come from --config and "
     "--try, or else from triton.autotune, or else are proposed. An interrupted run goes on where it "
     "stopped.",
     "tritonc tune add.tri --grid 'cdiv(n, BLOCK)' --sweep n=4096,1048576 --try BLOCK=256..4096 "
     "x=random:fp32:n y=random:fp32:n out=zeros:fp32:n -o add.tuning\n",
     {{"Tuning", tune_options},
      {"Timing", timing_options},
      {"Arguments", argument_options},
      {"Compiling", compile_options},
      {"General", general_options}}},
    {"export",
     command_export,
     false,
     "FILE --op DESCRIPTION --to FRAMEWORKS -o FOLDER [options]",
     "Build kernels into custom ops of TensorFlow, PyTorch and JAX, or into the deliverables for Ascend. "
     "--target "
     "lists cpu (default) and GPUs.",
     "tritonc export add.tri --op 'add(x[*n], y[*n]) -> out[*n]' --grid 'cdiv(n, BLOCK)' -D BLOCK=1024 --to "
     "torch,jax "
     "-t cpu,sm_80 -o my_ops\n",
     {{"Exporting", export_options}, {"Compiling", compile_options}, {"General", general_options}}},
    {"inspect",
     command_inspect,
     false,
     "FILE",
     "Show the kernels, parameters, targets and resources of an output, or of a program linked with one.",
     "tritonc inspect add.so\n",
     {{"General", general_options}}},
    {0},
};
