/* Line information: the .file and .loc directives that profilers and the simulator read. */
#include "gpu/lower/lower.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

struct Lines {
    Unit *unit;
    LLVMDIBuilderRef builder;
    LLVMMetadataRef function;
    bool has_unit, finished;
    Map scopes; /* by function and source */
};

static void release(void *state)
{
    Lines *lines = state;
    lines_finish(lines); /* after an error, nothing else has */
    LLVMDisposeDIBuilder(lines->builder);
}

Lines *lines_create(Unit *unit)
{
    Lines *lines = NEW(&unit->context->arena, Lines);
    *lines = (Lines){.unit = unit, .builder = LLVMCreateDIBuilder(unit->module)};
    context_defer(unit->context, release, lines);
    const char *key = "Debug Info Version";
    Ref version = LLVMConstInt(LLVMInt32TypeInContext(unit->llvm), LLVMDebugMetadataVersion(), false);
    LLVMAddModuleFlag(unit->module, LLVMModuleFlagBehaviorWarning, key, strlen(key),
                      LLVMValueAsMetadata(version));
    return lines;
}

const char *lines_file_name(const Source *source)
{
    const char *slash = strrchr(source->path, '/');
    return slash ? slash + 1 : source->path;
}

/* ptxas reads no escapes in a file's name, and no bytes beyond ASCII. */
static LLVMMetadataRef file_of(Lines *lines, const Source *source)
{
    char *name = arena_format(&lines->unit->context->arena, "%s", lines_file_name(source));
    for (char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || (unsigned char)*at > '~' || *at == '"' || *at == '\\')
            *at = '_';
    return LLVMDIBuilderCreateFile(lines->builder, name, strlen(name), "", 0);
}

void lines_begin_function(Lines *lines, Ref function, const Location *location)
{
    /* LLVM's DebugDirectivesOnly. The kinds that its C header names make ptxas compile for a debugger. */
    const LLVMDWARFEmissionKind directives_only =
        (LLVMDWARFEmissionKind)(LLVMDWARFEmissionLineTablesOnly + 1);
    LLVMDIBuilderRef b = lines->builder;
    LLVMMetadataRef file = file_of(lines, location->source);
    if (!lines->has_unit)
        LLVMDIBuilderCreateCompileUnit(b, LLVMDWARFSourceLanguageC, file, "tritonc", strlen("tritonc"), true,
                                       "", 0, 0, "", 0, directives_only, 0, false, false, "", 0, "", 0);
    lines->has_unit = true;
    size_t length;
    const char *name = LLVMGetValueName2(function, &length);
    LLVMMetadataRef type = LLVMDIBuilderCreateSubroutineType(b, file, NULL, 0, LLVMDIFlagZero);
    lines->function =
        LLVMDIBuilderCreateFunction(b, file, name, length, "", 0, file, (unsigned)location->line, type, false,
                                    true, (unsigned)location->line, LLVMDIFlagZero, true);
    LLVMSetSubprogram(function, lines->function);
    lines_set(lines, location);
}

void lines_set(Lines *lines, const Location *location)
{
    location = location_in_user_code(location);
    if (!location)
        return;
    const void *key[] = {lines->function, location->source};
    void **scope = map_slot(&lines->unit->context->arena, &lines->scopes, key, sizeof key);
    if (!*scope)
        *scope = LLVMDIBuilderCreateLexicalBlockFile(lines->builder, lines->function,
                                                     file_of(lines, location->source), 0);
    LLVMSetCurrentDebugLocation2(lines->unit->builder,
                                 LLVMDIBuilderCreateDebugLocation(lines->unit->llvm, (unsigned)location->line,
                                                                  (unsigned)location->column, *scope, NULL));
}

void lines_finish(Lines *lines)
{
    if (!lines->finished)
        LLVMDIBuilderFinalize(lines->builder);
    lines->finished = true;
}
