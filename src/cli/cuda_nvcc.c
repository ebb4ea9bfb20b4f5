/* `eft nvcc`: nvcc, with its options changed so that the program runs on the CPU.
 *
 * Whatever GPUs the options name, the build embeds uncompressed PTX for one of them, with line numbers. The package's
 * lib/cuda goes first on the linker's path, so every way of asking for NVIDIA's runtime links Eft's. All other options
 * pass through. */
#include "cuda_command.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OLDEST = 75, PREFERRED = 80, NEWEST = 90, MAX_FILE_DEPTH = 16 };

typedef struct Build {
    Words given;  /* with option files read in */
    Words passed; /* the same, less what is replaced */
    int capability;
    bool is_specific; /* an architecture such as sm_90a */
    bool has_device_lines, makes_no_program;
} Build;

/* Finding nvcc */

char *find_nvcc(void)
{
    const char *path = getenv("PATH");
    /* NVIDIA's packages unpack beside this one. */
    char *rest = format("%s:%s/../nvidia/cu13/bin", path ? path : "", package_folder());

    while (rest) {
        const char *folder = strsep(&rest, ":");
        char *nvcc = format("%s/nvcc", folder);
        if (*folder && access(nvcc, X_OK) == 0)
            return nvcc;
    }
    return NULL;
}

Words start_nvcc_command(void)
{
    Words command = {0};
    char *nvcc = find_nvcc();

    if (!nvcc)
        die("building CUDA programs needs NVIDIA's compiler nvcc, which is not on PATH. In Eft's source folder, run\n"
            "    pip install '.[cuda]'\n"
            "or add the bin folder of a CUDA toolkit to PATH");
    add_word(&command, nvcc);
    return command;
}

char *checked_path(char *path)
{
    if (strpbrk(path, "$`\"\\\n"))
        die("nvcc gives paths to a shell, so it cannot use %s; choose one without $ ` \" \\ or a line break", path);
    return path;
}

/* Reading options */

static bool is_one_of(const char *word, size_t length, const char *names)
{
    for (size_t size; *names; names += size + (names[size] == ' ')) {
        size = strcspn(names, " ");
        if (size == length && strncmp(word, names, size) == 0)
            return true;
    }
    return false;
}

static bool is_flag(const char *word, const char *names)
{
    return is_one_of(word, strlen(word), names);
}

/* If words[*at] is one of these options, gives its value from after an equals sign or from the next word. */
static char *take_value(const Words *words, size_t *at, const char *names)
{
    char *word = words->items[*at];
    size_t length = strcspn(word, "=");

    if (!is_one_of(word, length, names))
        return NULL;
    if (word[length])
        return word + length + 1;
    return *at + 1 < words->count ? words->items[++*at] : NULL;
}

/* As nvcc splits an option file: at spaces outside double quotes, where a backslash takes the next character as is. */
static void split_words(Words *words, const char *text)
{
    char *out = format("%s", text);

    while (*(text += strspn(text, " \t\r\n"))) {
        char *word = out;
        for (bool quoted = false; *text && (quoted || !isspace((unsigned char)*text)); text++) {
            if (*text == '"')
                quoted = !quoted;
            else
                *out++ = *text == '\\' && text[1] ? *++text : *text;
        }
        *out++ = '\0';
        add_word(words, word);
    }
}

static void read_option_files(Words *into, const Words *words, int depth)
{
    for (size_t i = 0; i < words->count; i++) {
        char *paths = take_value(words, &i, "-optf --options-file");
        if (!paths)
            add_word(into, words->items[i]);
        while (paths) {
            const char *path = strsep(&paths, ","), *text = read_text(path);
            Words inner = {0};
            if (!text)
                die("cannot read the option file %s: %s", path, strerror(errno));
            if (depth == MAX_FILE_DEPTH)
                die("the option file %s includes itself", path);
            split_words(&inner, strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text);
            read_option_files(into, &inner, depth + 1);
        }
    }
}

static void take_environment(Words *words, const char *name)
{
    const char *text = getenv(name);

    if (text)
        split_words(words, text);
    unsetenv(name);
}

/* Code may need all that its architecture offers, so the choice is one of those asked for: the newest up to PREFERRED,
 * or else the oldest. Only what nvcc or the sim cannot do is moved into range. */
static void consider_architecture(Build *build, const char *value)
{
    const char *name = strstr(value, "arch=") ? strstr(value, "arch=") : value, *number = strchr(name, '_');
    char *suffix;

    if (!number) /* native, all or all-major */
        return;
    long asked = strtol(number + 1, &suffix, 10);
    int capability = asked < OLDEST ? OLDEST : asked > NEWEST ? NEWEST : (int)asked, best = build->capability;
    if (!best || (capability <= PREFERRED ? best > PREFERRED || capability > best : capability < best))
        build->capability = capability;
    build->is_specific |= asked == NEWEST && *suffix == 'a';
}

static void warn_of_closed_libraries(const char *names)
{
    for (size_t length; *names; names += length + (names[length] == ',')) {
        length = strcspn(names, ",");
        if (is_one_of(names, strcspn(names, ",_"), "cublas cublasLt cudnn cufft cusolver cusparse nccl"))
            fprintf(stderr, "eft: warning: calls into lib%.*s will fail, because it runs only on a GPU\n", (int)length,
                    names);
    }
}

static void read_options(Build *build)
{
    const Words *words = &build->given;

    for (size_t i = 0; i < words->count; i++) {
        size_t first = i;
        const char *word = words->items[i], *value;

        if ((value = take_value(words, &i, "-arch --gpu-architecture -gencode --generate-code"))) {
            consider_architecture(build, value);
            continue;
        }
        if (take_value(words, &i, "-code --gpu-code -compress-mode --compress-mode -cudadevrt --cudadevrt") ||
            is_flag(word, "-dlto --dlink-time-opt -lto --lto -gen-opt-lto --gen-opt-lto -lcudadevrt") ||
            is_flag(word, "-no-compress --no-compress"))
            continue;
        if ((value = take_value(words, &i, "-Xfatbin --fatbin-options"))) {
            if (strstr(value, "compress"))
                continue;
        } else if (strncmp(word, "-l", 2) == 0) {
            warn_of_closed_libraries(word + 2);
        } else {
            /* These take values that look like options. */
            take_value(words, &i,
                       "-Xcompiler --compiler-options -Xlinker --linker-options -Xptxas --ptxas-options -Xnvlink "
                       "--nvlink-options -Xarchive --archive-options -Xcudafe -run-args --run-args");
        }
        build->has_device_lines |= is_flag(word, "-G --device-debug -lineinfo --generate-line-info");
        build->makes_no_program |= is_flag(word, "-ptx --ptx -cubin --cubin -fatbin --fatbin -optix-ir --optix-ir "
                                                 "-ltoir --ltoir -V --version -h --help");
        while (first <= i)
            add_word(&build->passed, words->items[first++]);
    }
}

/* Writing them */

void add_cpu_options(Words *command, const Words *options)
{
    Words words = {0};
    Build build = {0};

    take_environment(&words, "NVCC_PREPEND_FLAGS");
    add_words(&words, options);
    take_environment(&words, "NVCC_APPEND_FLAGS");
    read_option_files(&build.given, &words, 0);
    read_options(&build);
    if (build.makes_no_program) {
        add_words(command, &build.given);
        return;
    }

    /* The quotes keep nvcc from splitting a path at its spaces and commas. */
    const char *lib = checked_path(format("%s/lib", package_folder()));
    int capability = build.capability ? build.capability : PREFERRED;
    const char *suffix = capability == NEWEST && build.is_specific ? "a" : "";
    add_word(command, format("-L\"%s/cuda\",\"%s\"", lib, lib));
    add_word(command, format("-Xlinker=-rpath,\"%s\"", lib));
    add_word(command, format("-gencode=arch=compute_%d%s,code=compute_%d%s", capability, suffix, capability, suffix));
    add_word(command, "-no-compress");
    add_word(command, "-cudadevrt=none");
    add_word(command, "-Xcompiler=-g1"); /* for the line of host code that touches device memory */
    if (!build.has_device_lines)
        add_word(command, "-lineinfo");
    add_words(command, &build.passed);
}

int nvcc_command(int argc, char **argv)
{
    Words command = start_nvcc_command();

    add_cpu_options(&command, &(Words){argv + 1, argc - 1});
    execv(command.items[0], command.items);
    die("cannot run %s: %s", command.items[0], strerror(errno));
}
