/* An entry is one file: the code, the whole key, and a trailer. Its name is only a hash, so it counts as a hit when the
 * key and the checksum both match. It appears by rename, so readers and other writers never see half of it.
 *
 * Entries are spread over shelves, which are subfolders with a size limit each. Making room reads one shelf only. */
#include "runtime/cache.h"

#include "runtime/device.h"
#include "runtime/machine.h"
#include "runtime/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHELVES = 64, SHELF_LIMIT = 8 << 20, MAX_FILE_SIZE = 1 << 30, NAME_SIZE = 64 };

#define ENTRY_PREFIX "eft-"

typedef struct Trailer {
    uint64_t code_size, checksum;
    char version[32];
} Trailer;

bool read_all(int file, Bytes *bytes)
{
    struct stat about;

    if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode) || about.st_size > MAX_FILE_SIZE)
        return false;
    Bytes whole = {malloc(about.st_size + 1)};
    if (!whole.data)
        return false;
    while (whole.size < about.st_size) {
        ssize_t count = pread(file, whole.data + whole.size, about.st_size - whole.size, (off_t)whole.size);
        if (count > 0) {
            whole.size += count;
        } else if (count == 0 || errno != EINTR) {
            free(whole.data);
            return false;
        }
    }
    whole.data[whole.size] = '\0';
    *bytes = whole;
    return true;
}

bool write_all(int file, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, (const char *)data + done, size - done);
        if (count > 0)
            done += count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

/* The folder */

/* Returns `file`, or closes it and returns -1 if somebody else could have written to it. */
static int if_private(int file)
{
    struct stat about;

    if (file < 0 || (fstat(file, &about) == 0 && about.st_uid == geteuid() && !(about.st_mode & (S_IWGRP | S_IWOTH))))
        return file;
    close(file);
    return -1;
}

static bool folder_path(char path[PATH_MAX])
{
    const char *own = setting("EFT_CACHE_DIR"), *caches = setting("XDG_CACHE_HOME"), *home = setting("HOME");

    if (own)
        return snprintf(path, PATH_MAX, "%s", own) < PATH_MAX;
    if (caches && *caches == '/')
        return snprintf(path, PATH_MAX, "%s/eft", caches) < PATH_MAX;
    return home && snprintf(path, PATH_MAX, "%s/.cache/eft", home) < PATH_MAX;
}

static int open_folder(char path[PATH_MAX])
{
    if (!folder_path(path))
        return -1;
    if (access(path, F_OK) != 0) {
        for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            mkdir(path, S_IRWXU);
        }
        mkdir(path, S_IRWXU);
    }
    return if_private(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

const char *eft_cache_folder(void)
{
    /* Every answer is kept, because the setting may change while a caller holds an earlier one. */
    static struct Answer {
        struct Answer *next;
        char path[PATH_MAX];
    } * answers;
    struct Answer found = {0}, *answer;
    int folder = open_folder(found.path);

    if (folder < 0)
        return NULL;
    close(folder);
    runtime_lock();
    for (answer = answers; answer && strcmp(answer->path, found.path) != 0;)
        answer = answer->next;
    if (!answer && (answer = malloc(sizeof *answer))) {
        found.next = answers;
        *answer = found;
        answers = answer;
    }
    runtime_unlock();
    return answer ? answer->path : NULL;
}

/* Opens the shelf for `key`, and gives the entry's name on it. */
static int open_shelf(const char *key, bool create, char name[NAME_SIZE])
{
    uint64_t hash = hash_bytes(key, strlen(key), hash_bytes(EFT_VERSION, sizeof EFT_VERSION, 0));
    char path[PATH_MAX];
    int folder = open_folder(path);

    if (folder < 0)
        return -1;
    snprintf(name, NAME_SIZE, "%02x", (unsigned)(hash % SHELVES));
    if (create)
        mkdirat(folder, name, S_IRWXU);
    int shelf = if_private(openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    close(folder);
    snprintf(name, NAME_SIZE, ENTRY_PREFIX "%016llx", (unsigned long long)hash);
    return shelf;
}

/* Entries */

static Trailer trailer_for(const void *code, size_t size)
{
    return (Trailer){size, hash_bytes(code, size, 0), EFT_VERSION};
}

/* Cuts an entry down to its code. */
static bool unwrap(Bytes *entry, const char *key)
{
    size_t key_size = strlen(key);

    if (entry->size < key_size + sizeof(Trailer))
        return false;
    entry->size -= key_size + sizeof(Trailer);
    char *end = entry->data + entry->size;
    Trailer expected = trailer_for(entry->data, entry->size);
    if (memcmp(end, key, key_size) != 0 || memcmp(end + key_size, &expected, sizeof expected) != 0)
        return false;
    *end = '\0';
    return true;
}

bool cache_read(const char *key, Bytes *code)
{
    char name[NAME_SIZE];
    Bytes entry = {0};
    int shelf = open_shelf(key, false, name);

    if (shelf < 0)
        return false;
    int file = if_private(openat(shelf, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    close(shelf);
    if (file < 0)
        return false;
    bool is_hit = read_all(file, &entry) && unwrap(&entry, key);
    close(file);
    if (is_hit)
        *code = entry;
    else
        free(entry.data);
    return is_hit;
}

/* Removes the entry that was used longest ago if `needed` more bytes do not fit, and returns whether it did. What a
 * killed writer left behind counts as an entry. */
static bool evict_one(DIR *shelf, size_t needed)
{
    char oldest[NAME_MAX + 1] = "";
    time_t oldest_use = 0;
    struct stat about;

    rewinddir(shelf);
    for (const struct dirent *entry; (entry = readdir(shelf));) {
        if (strncmp(entry->d_name, ENTRY_PREFIX, strlen(ENTRY_PREFIX)) != 0 ||
            fstatat(dirfd(shelf), entry->d_name, &about, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(about.st_mode))
            continue;
        time_t use = MAX(about.st_atime, about.st_mtime);
        needed += about.st_size;
        if (!*oldest || use < oldest_use) {
            oldest_use = use;
            snprintf(oldest, sizeof oldest, "%s", entry->d_name);
        }
    }
    return needed > SHELF_LIMIT && *oldest && unlinkat(dirfd(shelf), oldest, 0) == 0;
}

void cache_write(const char *key, const void *code, size_t size)
{
    static atomic_uint drafts;
    char name[NAME_SIZE], draft[2 * NAME_SIZE];
    Trailer trailer = trailer_for(code, size);
    int shelf = open_shelf(key, true, name);

    if (shelf < 0)
        return;
    DIR *listing = fdopendir(shelf);
    if (!listing) {
        close(shelf);
        return;
    }
    while (evict_one(listing, size + strlen(key) + sizeof trailer))
        continue;

    snprintf(draft, sizeof draft, "%s.%d.%u", name, getpid(), drafts++);
    int file = openat(shelf, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file >= 0) {
        bool is_whole = write_all(file, code, size) && write_all(file, key, strlen(key)) &&
                        write_all(file, &trailer, sizeof trailer);
        if (close(file) != 0 || !is_whole || renameat(shelf, draft, shelf, name) != 0)
            unlinkat(shelf, draft, 0);
    }
    closedir(listing);
}

/* Notes have keys of their own, so that none is ever taken for code. */
#define NOTE_KEY "note\n%s"

eft_status eft_note_write(const char *key, const char *text)
{
    char *own_key;

    REQUIRE(key);
    REQUIRE(text);
    if (asprintf(&own_key, NOTE_KEY, key) < 0)
        return out_of_memory();
    cache_write(own_key, text, strlen(text) + 1);
    free(own_key);
    return EFT_OK;
}

eft_status eft_note_read(const char *key, char *text, size_t size)
{
    char *own_key;
    Bytes note = {0};

    REQUIRE(key);
    REQUIRE(text);
    if (asprintf(&own_key, NOTE_KEY, key) < 0)
        return out_of_memory();
    bool is_found = cache_read(own_key, &note) && note.size <= size;
    if (is_found)
        memcpy(text, note.data, note.size);
    free(note.data);
    free(own_key);
    return is_found ? EFT_OK : set_error(EFT_NOT_FOUND, "the cache has no such note");
}
