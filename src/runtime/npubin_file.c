/* Nothing in a file is trusted until its hash agrees, and little after: the hash shows damage, not forgery.
 * The version is read first, since a newer format may hash differently. */
#include "runtime/npubin_file.h"

#include "runtime/cpu_pool.h"
#include "runtime/json.h"
#include "tritonc_npubin.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MACHINE_AI_CORE = 0x1029, MOST_IMAGE_BYTES = 1 << 30 };

typedef struct Image {
    const char *bytes;
    size_t size;
    Elf64_Ehdr header;
} Image;

/* ---- ELF ---- */

static bool holds(const Image *image, uint64_t offset, uint64_t size)
{
    return offset <= image->size && size <= image->size - offset;
}

static Elf64_Shdr section_at(const Image *image, unsigned number)
{
    Elf64_Shdr section = {0};
    if (number < image->header.e_shnum)
        memcpy(&section, image->bytes + image->header.e_shoff + number * sizeof section, sizeof section);
    return holds(image, section.sh_offset, section.sh_size) ? section : (Elf64_Shdr){0};
}

/* The terminated text at an offset in a section, or "". */
static const char *text_at(const Image *image, Elf64_Shdr section, uint64_t offset)
{
    const char *start = image->bytes + section.sh_offset;
    return offset < section.sh_size && memchr(start + offset, 0, section.sh_size - offset) ? start + offset
                                                                                           : "";
}

static Elf64_Shdr section_named(const Image *image, const char *name)
{
    Elf64_Shdr names = section_at(image, image->header.e_shstrndx);
    for (unsigned i = 0; i < image->header.e_shnum; i++)
        if (strcmp(text_at(image, names, section_at(image, i).sh_name), name) == 0)
            return section_at(image, i);
    return (Elf64_Shdr){0};
}

static uint64_t exported_address(const Image *image, const char *name)
{
    Elf64_Shdr symbols = section_named(image, ".dynsym"), names = section_at(image, symbols.sh_link);
    Elf64_Sym symbol;
    for (uint64_t at = 0; at + sizeof symbol <= symbols.sh_size; at += sizeof symbol) {
        memcpy(&symbol, image->bytes + symbols.sh_offset + at, sizeof symbol);
        if (strcmp(text_at(image, names, symbol.st_name), name) == 0)
            return symbol.st_value;
    }
    return 0;
}

static bool has_sound_segments(const Image *image)
{
    Elf64_Phdr segment;
    if (!holds(image, image->header.e_phoff, image->header.e_phnum * sizeof segment))
        return false;
    for (unsigned i = 0; i < image->header.e_phnum; i++) {
        memcpy(&segment, image->bytes + image->header.e_phoff + i * sizeof segment, sizeof segment);
        if (!holds(image, segment.p_offset, segment.p_filesz) || segment.p_vaddr > MOST_IMAGE_BYTES ||
            segment.p_memsz > MOST_IMAGE_BYTES)
            return false;
    }
    return true;
}

/* A cut file and one whose header misplaces the table of sections differ in whether that table still ends it.
 * The linker writes the table just after the strings that its last entry describes. */
static bool ends_with_sections(const Image *image)
{
    Elf64_Shdr last;
    memcpy(&last, image->bytes + image->size - sizeof last, sizeof last);
    if (last.sh_type != SHT_STRTAB || !holds(image, last.sh_offset, last.sh_size))
        return false;
    static const Elf64_Shdr none;
    uint64_t table = (last.sh_offset + last.sh_size + 7) / 8 * 8;
    return holds(image, table, sizeof none) && memcmp(image->bytes + table, &none, sizeof none) == 0;
}

static int open_image(Image *image, const void *data, size_t size)
{
    *image = (Image){.bytes = data, .size = size};
    if (size && memcmp(data, ELFMAG, size < SELFMAG ? size : SELFMAG) != 0)
        return TRITONC_NPUBIN_FOREIGN;
    if (size)
        memcpy(&image->header, data, size < sizeof image->header ? size : sizeof image->header);
    if (image->header.e_machine == MACHINE_AI_CORE)
        return TRITONC_NPUBIN_VENDOR;
    if (size < sizeof image->header)
        return TRITONC_NPUBIN_TRUNCATED;
    if (image->header.e_machine != EM_AARCH64 || image->header.e_type != ET_DYN)
        return TRITONC_NPUBIN_FOREIGN;
    if (!holds(image, image->header.e_shoff, image->header.e_shnum * sizeof(Elf64_Shdr)))
        return ends_with_sections(image) ? TRITONC_NPUBIN_ALTERED : TRITONC_NPUBIN_TRUNCATED;
    return TRITONC_SUCCESS;
}

/* ---- The hash ---- */

static const char *hash_digits(const char *metadata)
{
    char digits[NPUBIN_HASH_DIGITS + 1];
    const char *value = tritonc_json_member(metadata, "hash");
    return tritonc_json_string(value, digits, sizeof digits) && strlen(digits) == NPUBIN_HASH_DIGITS
               ? value + 1
               : NULL;
}

/* FNV-1a of the whole file, with the hash's own digits read as zeros. */
static void hash_image(const Image *image, const char *digits, char text[NPUBIN_HASH_DIGITS + 1])
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (const char *at = image->bytes; at < image->bytes + image->size; at++) {
        unsigned char byte = at >= digits && at < digits + NPUBIN_HASH_DIGITS ? '0' : (unsigned char)*at;
        hash = (hash ^ byte) * UINT64_C(0x100000001b3);
    }
    snprintf(text, NPUBIN_HASH_DIGITS + 1, "%016" PRIx64, hash);
}

const char *tritonc_npubin_seal(void *data, size_t size)
{
    Image image;
    if (open_image(&image, data, size) != TRITONC_SUCCESS)
        return NULL;
    const char *metadata = text_at(&image, section_named(&image, NPUBIN_SECTION), 0);
    const char *digits = hash_digits(metadata);
    if (!digits)
        return NULL;
    char text[NPUBIN_HASH_DIGITS + 1];
    hash_image(&image, digits, text);
    memcpy((char *)data + (digits - image.bytes), text, NPUBIN_HASH_DIGITS);
    return metadata;
}

/* ---- Metadata ---- */

static bool read_int(const char *object, const char *name, int most, int *number)
{
    int64_t wide = 0;
    bool found = tritonc_json_number(tritonc_json_member(object, name), most, &wide);
    *number = found ? (int)wide : 0;
    return found;
}

static bool read_text(const char *object, const char *name, char *text, size_t size)
{
    return tritonc_json_string(tritonc_json_member(object, name), text, size);
}

static bool read_parameter(const char *object, int grid_offset, NpubinParameter *p)
{
    if (!read_text(object, "name", p->name, sizeof p->name) ||
        !read_text(object, "type", p->type, sizeof p->type) ||
        !read_int(object, "offset", NPUBIN_MAX_BLOCK, &p->offset))
        return false;
    read_int(object, "multiple_of", INT32_MAX, &p->multiple_of);
    p->is_one = tritonc_json_member(object, "equals") != NULL;
    p->is_pointer = p->type[0] == '*';
    p->element = element_named(p->type + p->is_pointer);
    return p->element != ELEMENT_COUNT && p->offset >= CPU_BLOCK_PARAMETERS &&
           p->offset + (p->is_pointer || element_bytes(p->element) == 8 ? 8 : 4) <= grid_offset;
}

static bool read_parameters(const char *object, NpubinEntry *entry)
{
    const char *item = tritonc_json_first(tritonc_json_member(object, "parameters"));
    const char *kind = tritonc_json_first(tritonc_json_member(object, "tensor_kinds"));
    for (NpubinParameter *p = entry->parameters; item; item = tritonc_json_next(item), p++) {
        int64_t number = 0;
        if (!read_parameter(item, entry->grid_offset, p) ||
            (p->is_pointer && !tritonc_json_number(kind, 2, &number)))
            return false;
        p->tensor_kind = (int)number;
        kind = p->is_pointer ? tritonc_json_next(kind) : kind;
    }
    return true;
}

static int read_entry(const Image *image, const char *object, NpubinEntry *entry)
{
    entry->parameter_count = tritonc_json_length(tritonc_json_member(object, "parameters"));
    entry->parameters = calloc((size_t)entry->parameter_count + 1, sizeof(NpubinParameter));
    if (!entry->parameters)
        return TRITONC_ERROR_MEMORY;
    read_text(object, "grid", entry->grid, sizeof entry->grid);
    read_text(object, "task_entry", entry->task_entry, sizeof entry->task_entry);
    bool sound = read_text(object, "kernel_name", entry->name, sizeof entry->name) &&
                 read_int(object, "block_size", NPUBIN_MAX_BLOCK, &entry->block_size) &&
                 read_int(object, "grid_offset", entry->block_size - 3 * 4, &entry->grid_offset) &&
                 entry->grid_offset >= CPU_BLOCK_PARAMETERS &&
                 tritonc_json_number(tritonc_json_member(object, "workspace_size"), INT64_C(1) << 40,
                                     &entry->workspace_size) &&
                 tritonc_json_number(tritonc_json_member(object, "work"), CPU_WORK_UNBOUNDED, &entry->work) &&
                 read_parameters(object, entry);
    entry->address = exported_address(image, entry->name);
    return sound && entry->address ? TRITONC_SUCCESS : TRITONC_NPUBIN_ALTERED;
}

static int read_entries(const Image *image, NpubinFile *file)
{
    const char *kernels = tritonc_json_member(file->metadata, "kernels");
    file->entries = calloc((size_t)tritonc_json_length(kernels) + 1, sizeof(NpubinEntry));
    int result = file->entries ? TRITONC_SUCCESS : TRITONC_ERROR_MEMORY;
    for (const char *item = tritonc_json_first(kernels); item && !result; item = tritonc_json_next(item))
        result = read_entry(image, item, &file->entries[file->entry_count++]);
    return !result && !file->entry_count ? TRITONC_NPUBIN_ALTERED : result;
}

int tritonc_npubin_parse(const void *data, size_t size, NpubinFile *file)
{
    *file = (NpubinFile){0};
    Image image;
    int result = open_image(&image, data, size);
    file->metadata = result ? "" : text_at(&image, section_named(&image, NPUBIN_SECTION), 0);
    if (!*file->metadata) {
        bool ours = size && memmem(data, size, "\"" NPUBIN_FORMAT "\"", strlen(NPUBIN_FORMAT) + 2);
        if (result == TRITONC_SUCCESS || result == TRITONC_NPUBIN_FOREIGN)
            return ours && *image.bytes != '{' ? TRITONC_NPUBIN_ALTERED : TRITONC_NPUBIN_FOREIGN;
        return result;
    }
    tritonc_json_number(tritonc_json_member(file->metadata, "version"), INT64_MAX, &file->version);
    if (file->version > NPUBIN_VERSION)
        return TRITONC_NPUBIN_NEWER;
    const char *digits = hash_digits(file->metadata);
    char hash[NPUBIN_HASH_DIGITS + 1];
    if (digits)
        hash_image(&image, digits, hash);
    if (!digits || memcmp(hash, digits, NPUBIN_HASH_DIGITS) != 0 || !has_sound_segments(&image))
        return TRITONC_NPUBIN_ALTERED;
    read_text(file->metadata, "compiler", file->compiler, sizeof file->compiler);
    read_text(file->metadata, "cpu", file->cpu, sizeof file->cpu);
    read_text(file->metadata, "features", file->features, sizeof file->features);
    return read_entries(&image, file);
}

void tritonc_npubin_release(NpubinFile *file)
{
    for (int i = 0; i < file->entry_count; i++)
        free(file->entries[i].parameters);
    free(file->entries);
    *file = (NpubinFile){0};
}

const char *tritonc_npubin_fault(int code)
{
    switch (code) {
    case TRITONC_NPUBIN_TRUNCATED:
        return "is truncated: it ends before its ELF header says it should";
    case TRITONC_NPUBIN_ALTERED:
        return "was altered or corrupted after tritonc wrote it: its contents do not match its hash";
    case TRITONC_NPUBIN_NEWER:
        return "has a newer format version than this tritonc reads; upgrade, or compile it again";
    case TRITONC_NPUBIN_VENDOR:
        return "is a vendor binary of AI Core code (ELF machine 0x1029), as Triton-Ascend writes; tritonc "
               "cannot run it, and its own .npubin files hold AArch64 code for the AI CPU";
    case TRITONC_ERROR_MEMORY:
        return "does not fit in memory";
    default:
        return "is not a .npubin from tritonc, which is an AArch64 shared object with a " NPUBIN_SECTION
               " section";
    }
}
