/* All that was compiled from one file, and the outputs that describe it or launch it. runtime/blob.h explains
 * the terms. */
#pragma once

#include "cpu/cpu.h"
#include "front/front.h"
#include "gpu/gpu.h"
#include "runtime/element.h"
#include "runtime/launch.h"
#include "llvm/unit.h"

typedef struct Choice {
    Settings constants;
    Steps steps;
    StepId condition, grid[3];
    int config, kernel;
    int64_t workspace_bytes; /* on a CPU, once it is compiled */
} Choice;

typedef struct Tuned {
    int device, config;
    const int64_t *key;
} Tuned;

typedef struct LauncherParameter {
    Parameter parameter;
    const char *type; /* without the promise */
    bool read, written;
    bool places_writes; /* it is part of an address that is written */
} LauncherParameter;

/* A LaunchForm whose module is in another object. */
typedef struct SwitchForm {
    const char *symbol;
    const FormUse *uses;
} SwitchForm;

/* One C function. */
typedef struct Launcher {
    const char *name, *kernel_name;
    const Location *location;
    const char *grid; /* the baked grid's expression, or NULL */
    VEC(LauncherParameter) parameters;
    bool writes_by_address; /* that is made from an integer, as through a table of pointers */
    VEC(Choice) choices;
    VEC(uint32_t) keys;
    VEC(Tuned) tuned;
    /* That of a manifest's entry has these in place of code of its own. */
    VEC(SwitchForm) forms;
    Settings enumerators;
} Launcher;

/* Every kernel's code for one GPU. */
typedef struct Image {
    const GpuTarget *target;
    GpuKernel *kernels;
    int kernel_count;
    GpuModule module;
    Text cubin;    /* empty until ptxas has run */
    Map registers; /* likewise: from an entry's name to an int */
} Image;

typedef struct TunedDevice {
    const char *name;
    int sm;
} TunedDevice;

typedef struct Bundle {
    VEC(Launcher) launchers;
    VEC(TunedDevice) devices;
    int kernel_count;
    const char *targets; /* their names, with commas */
    bool is_cpu, is_mixed;
    const char *only_module; /* the symbol of the module, if the object is to have no C functions */
    Image *images;           /* the newest architecture first */
    int image_count;
} Bundle;

/* The runtime's name for a scalar's type, or for what a pointer points to. */
Element bundle_element(const Type *type);
/* 0 where they are not known. */
int bundle_registers(const Image *image, const GpuVariant *variant);
/* As in "BLOCK=1024, EVEN=True". */
const char *bundle_settings_text(Context *context, Settings settings);

const Blob *bundle_blob(Context *context, const Bundle *bundle);
Text bundle_header(Context *context, const Bundle *bundle);
Text bundle_json(Context *context, const Bundle *bundle);

bool bundle_is_identifier(const char *name);
/* Fails, or warns, if a launcher's name cannot be that of a C function. */
void bundle_check_names(Context *context, const Bundle *bundle);

/* One kernel's code for each generation, the newest first. */
typedef VEC(CpuKernel) CpuKernels;

/* Adds the blob and the C functions to a module. For a CPU, `kernels` has each kernel's code. */
void bundle_add_launchers(Unit *unit, const Bundle *bundle, const CpuKernels *kernels);
/* Adds the C functions of launchers that have forms. */
void bundle_add_switches(Unit *unit, const Bundle *bundle);
/* An empty module for this machine's processor family, to hold the launchers of GPU kernels. */
Unit *bundle_host_unit(Context *context);
/* The hidden symbol of an object's LaunchModule is this, then its first function's name. */
#define BUNDLE_MODULE_PREFIX "tritonc.module."
