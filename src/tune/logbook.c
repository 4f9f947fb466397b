#include "tune/logbook.h"

#include "base/file.h"
#include "base/json.h"
#include "base/pool.h"
#include "config/config.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#define APPLICATION_ID 1165259876 /* "Etud" */
#define FORMAT_VERSION 1
#define QUOTED(text) #text
#define SPELLED(number) QUOTED(number)

static const char tables[] =
    "BEGIN;"
    "CREATE TABLE about (key TEXT PRIMARY KEY, value JSON NOT NULL);"
    "CREATE TABLE trials (id INTEGER PRIMARY KEY, status TEXT NOT NULL, params JSON NOT NULL, score REAL,"
    " epochs INTEGER NOT NULL DEFAULT 0, seconds REAL NOT NULL DEFAULT 0, best_epoch INTEGER,"
    " bracket INTEGER NOT NULL, round INTEGER NOT NULL DEFAULT 0, turn INTEGER NOT NULL, reason TEXT,"
    " facts JSON NOT NULL DEFAULT '{}');"
    "CREATE TABLE scores (trial INTEGER, epoch INTEGER, score REAL NOT NULL, PRIMARY KEY (trial, epoch))"
    " WITHOUT ROWID;"
    "PRAGMA application_id = " SPELLED(APPLICATION_ID) ";"
                                                       "PRAGMA user_version = " SPELLED(
                                                           FORMAT_VERSION) ";"
                                                                           "COMMIT";

struct et_logbook {
    sqlite3 *db;
    bool writes, is_laid_out, has_log;
    et_path path;
};

et_status et_logbook_damaged(const et_logbook *book, et_error *err) {
    return et_fail(err, ET_INVALID, "%s: the study is damaged", book->path.text);
}

static et_status check(const et_logbook *book, int code, et_error *err) {
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return ET_OK;
    if (code == SQLITE_NOMEM) return et_fail_memory(err);
    const char *path = book->path.text, *cause = sqlite3_errmsg(book->db);
    if (code == SQLITE_NOTADB) return et_fail(err, ET_INVALID, "%s: not an Etude study", path);
    if (code == SQLITE_CORRUPT || code == SQLITE_ERROR)
        return et_fail(err, ET_INVALID, "%s: the study is damaged: %s", path, cause);
    return et_fail(err, ET_FAILED, "cannot %s %s: %s", book->writes ? "write" : "read", path, cause);
}

static et_status execute(et_logbook *book, const char *sql, et_error *err) {
    return check(book, sqlite3_exec(book->db, sql, NULL, NULL, NULL), err);
}

/* ---- Statements, with JSON for their values ---- */

static int bind_json(sqlite3_stmt *statement, int place, const json_t *value) {
    et_text text = {0};
    et_json_write(&text, value, JSON_COMPACT);
    int code =
        text.failed ? SQLITE_NOMEM : sqlite3_bind_text(statement, place, text.data, -1, SQLITE_TRANSIENT);
    et_text_free(&text);
    return code;
}

static int bind_value(sqlite3_stmt *statement, int place, const json_t *value) {
    if (json_is_integer(value)) return sqlite3_bind_int64(statement, place, json_integer_value(value));
    if (json_is_real(value)) return sqlite3_bind_double(statement, place, json_real_value(value));
    if (json_is_string(value)) return sqlite3_bind_text(statement, place, json_string_value(value), -1, NULL);
    return json_is_null(value) ? SQLITE_OK : bind_json(statement, place, value);
}

static et_status read_cell(const et_logbook *book, sqlite3_stmt *statement, int column, json_t **out,
                           et_error *err) {
    int type = sqlite3_column_type(statement, column);
    const char *declared = sqlite3_column_decltype(statement, column), *text;
    if (type == SQLITE_INTEGER) {
        *out = json_integer(sqlite3_column_int64(statement, column));
    } else if (type == SQLITE_FLOAT) {
        *out = et_json_number(sqlite3_column_double(statement, column));
    } else if (type == SQLITE_TEXT) {
        ET_ALLOC(text, (const char *)sqlite3_column_text(statement, column), err);
        if (declared && strcmp(declared, "JSON") == 0) {
            et_status status = et_json_parse(out, text, strlen(text), err);
            return status == ET_INVALID ? et_logbook_damaged(book, err) : status;
        }
        *out = et_json_text(text);
    } else {
        *out = json_null();
    }
    return ET_OK;
}

static et_status read_row(const et_logbook *book, sqlite3_stmt *statement, json_t *row, et_error *err) {
    for (int column = 0; column < sqlite3_column_count(statement); column++) {
        json_t *value;
        ET_TRY(read_cell(book, statement, column, &value, err));
        ET_TRY(et_json_set(row, sqlite3_column_name(statement, column), value, err));
    }
    return ET_OK;
}

static et_status step_through(et_logbook *book, sqlite3_stmt *statement, const json_t *values,
                              et_row_reader *read, void *user, et_error *err) {
    for (size_t i = 0; i < json_array_size(values); i++)
        ET_TRY(check(book, bind_value(statement, (int)i + 1, json_array_get(values, i)), err));
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW && read) {
        json_t *row = json_object();
        et_status status = read_row(book, statement, row, err);
        if (status == ET_OK) status = read(user, row, err);
        json_decref(row);
        ET_TRY(status);
    }
    return check(book, code, err);
}

et_status et_logbook_run(et_logbook *book, const char *sql, json_t *values, et_row_reader *read, void *user,
                         et_error *err) {
    if (!values) return et_fail_memory(err);
    sqlite3_stmt *statement = NULL;
    et_status status = check(book, sqlite3_prepare_v2(book->db, sql, -1, &statement, NULL), err);
    if (status == ET_OK) status = step_through(book, statement, values, read, user, err);
    sqlite3_finalize(statement);
    json_decref(values);
    return status;
}

et_status et_logbook_begin(et_logbook *book, et_error *err) {
    return execute(book, "BEGIN IMMEDIATE", err);
}

et_status et_logbook_commit(et_logbook *book, et_status status, et_error *err) {
    if (status == ET_OK) status = execute(book, "COMMIT", err);
    if (status != ET_OK) sqlite3_exec(book->db, "ROLLBACK", NULL, NULL, NULL);
    return status;
}

/* ---- The file ---- */

static et_status read_format(void *logbook, const json_t *row, et_error *err) {
    et_logbook *book = logbook;
    int64_t version = et_get_int(row, "user_version");
    if (et_get_int(row, "tables") == 0)
        return book->writes ? ET_OK
                            : et_fail(err, ET_INVALID, "%s: the study has not begun", book->path.text);
    if (et_get_int(row, "application_id") != APPLICATION_ID || version < 1)
        return et_fail(err, ET_INVALID, "%s: not an Etude study", book->path.text);
    if (version > FORMAT_VERSION)
        return et_fail(
            err, ET_INVALID,
            "%s: the study has format version %lld, and this release reads up to %d; use a newer Etude",
            book->path.text, (long long)version, FORMAT_VERSION);
    book->is_laid_out = true;
    return ET_OK;
}

/* With a write-ahead log a commit needs no sync: a kill loses nothing, and a power cut only the last moments.
 */
static et_status connect_to(et_logbook *book, const char *path, et_error *err) {
    int flags = book->writes ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    et_path name = {":memory:"};
    if (path) ET_TRY(et_path_join(&name, path[0] == '/' ? "" : ".", path, err)); /* so that it is no URI */
    ET_TRY(check(book, sqlite3_open_v2(name.text, &book->db, flags, NULL), err));
    sqlite3_busy_timeout(book->db, 10000);
    ET_TRY(et_logbook_run(book,
                          "SELECT *, (SELECT count(*) FROM sqlite_master) AS tables"
                          " FROM pragma_application_id, pragma_user_version",
                          json_array(), read_format, book, err));
    if (!book->writes) return ET_OK;
    ET_TRY(
        execute(book, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = 32", err));
    if (!book->is_laid_out) ET_TRY(execute(book, tables, err));
    book->has_log = true;
    return ET_OK;
}

static et_status open_book(et_logbook **out, const char *path, bool writes, et_error *err) {
    ET_ALLOC(*out, calloc(1, sizeof **out), err);
    (*out)->writes = writes;
    snprintf((*out)->path.text, sizeof(*out)->path.text, "%s", path ? path : "the study");
    et_status status = connect_to(*out, path, err);
    if (status != ET_OK) {
        et_logbook_close(*out);
        *out = NULL;
    }
    return status;
}

et_status et_logbook_open(et_logbook **out, const char *path, et_error *err) {
    *out = NULL;
    if (!et_path_exists(path))
        return et_fail(err, ET_INVALID, "%s does not exist; give the folder that `etude tune` wrote", path);
    return open_book(out, path, false, err);
}

et_status et_logbook_create(et_logbook **out, const char *path, et_error *err) {
    return open_book(out, path, true, err);
}

/* Without its log the study is one file, which also opens in a folder that cannot be written. If a reader is
 * in the way, the log stays in use. */
void et_logbook_close(et_logbook *book) {
    if (!book) return;
    if (book->has_log) {
        sqlite3_busy_timeout(book->db, 0);
        sqlite3_exec(book->db, "PRAGMA journal_mode = DELETE", NULL, NULL, NULL);
    }
    sqlite3_close(book->db);
    free(book);
}
