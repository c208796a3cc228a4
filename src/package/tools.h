/* The outputs that need another program. */
#pragma once

#include "package/bundle.h"

/* `choice` is the value of --ptxas, or NULL to search. Returns NULL for "none", or if the search fails. */
const char *ptxas_find(Context *context, const char *choice);
/* Fills in an image's cubin and registers, and warns of what ptxas had to make slow. Code built for debugging
 * is known to be slow, and gets no warnings. */
void ptxas_assemble(Context *context, const char *ptxas, Image *image, bool debug);

/* The bytes of libtritonc_runtime.a. */
Text link_runtime_archive(void);
/* The system's compiler for C or for C++; NULL if there is none. */
const char *link_find_compiler(Context *context, bool is_cpp);
/* Makes one object file of several, with the system's linker; or with lld if they are for another processor.
 */
Text link_objects(Context *context, const Text *objects, int count, bool is_foreign);
/* Links an object file for this machine with the runtime, using the system's cc. */
Text link_shared_library(Context *context, Text object);
