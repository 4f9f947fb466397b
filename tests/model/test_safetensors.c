#include "model/safetensors.h"

#include "base/file.h"
#include "base/text.h"
#include "support/check.h"

#include <stdio.h>
#include <unistd.h>

static char path[] = "/tmp/etude-safetensors-XXXXXX";

static const float numbers[] = {1, -2, 3.5F, 4, 5, 6, 7};
static const et_named_tensor tensors[] = {{"dense.\"weight\"", 2, {2, 3}, .values = numbers},
                                          {"empty", 2, {0, 4}, .values = NULL},
                                          {"bias", 0, {0}, .values = numbers + 6}};

static et_text written(void) {
    et_error err;
    et_blob blob;
    et_text bytes = {0};
    assert_ok(et_safetensors_write(path, tensors, ET_COUNT(tensors), &err));
    assert_ok(et_blob_open(&blob, path, &err));
    et_text_append(&bytes, blob.data, blob.size);
    et_blob_close(&blob);
    return bytes;
}

/* Not durable, since the tests write hundreds. */
static et_status open_bytes(et_safetensors **file, const char *bytes, size_t size, et_error *err) {
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    assert_int_equal(fwrite(bytes, 1, size, stream), size);
    assert_int_equal(fclose(stream), 0);
    return et_safetensors_open(file, path, err);
}

static et_status open_header(et_safetensors **file, const char *header, size_t data_bytes, et_error *err) {
    uint64_t length = strlen(header);
    et_text bytes = {0};
    et_text_append(&bytes, (const char *)&length, sizeof length);
    for (; *header; header++) et_text_append(&bytes, *header == '\'' ? "\"" : header, 1);
    et_text_append(&bytes, (const char *)numbers, data_bytes);
    et_status status = open_bytes(file, bytes.data, bytes.length, err);
    et_text_free(&bytes);
    return status;
}

static void assert_holds_the_tensors(const et_safetensors *file) {
    et_error err;
    assert_int_equal(et_safetensors_count(file), ET_COUNT(tensors));
    et_named_tensor weight = {tensors[0].name, 2, {2, 3}, .values = NULL}, bias = {.name = "bias"};
    assert_ok(et_safetensors_get(file, &weight, &err));
    assert_memory_equal(weight.values, numbers, 6 * sizeof(float));
    assert_ok(et_safetensors_get(file, &bias, &err));
    assert_near(*bias.values, 7, 0);
    assert_int_equal(et_safetensors_find(file, "empty")->shape[1], 4);
}

TEST(reads_what_it_wrote) {
    et_error err;
    et_text first = written(), second = written();
    assert_int_equal(first.length, second.length);
    assert_memory_equal(first.data, second.data, first.length);
    assert_contains(first.data + 8, "\"bias\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[24,28]}");
    assert_memory_equal(first.data + first.length - sizeof numbers, numbers, sizeof numbers);
    et_text_free(&first);
    et_text_free(&second);

    et_safetensors *file;
    assert_ok(et_safetensors_open(&file, path, &err));
    assert_holds_the_tensors(file);
    assert_null(et_safetensors_find(file, "__metadata__"));
    assert_refused(et_safetensors_get(file, &(et_named_tensor){.name = "other"}, &err), "no tensor `other`");
    assert_refused(
        et_safetensors_get(file, &(et_named_tensor){tensors[0].name, 2, {3, 2}, .values = NULL}, &err),
        "has the shape [2, 3], but [3, 2] is needed");
    et_safetensors_close(file);
    assert_refused(et_safetensors_write(path, (et_named_tensor[]){tensors[2], tensors[2]}, 2, &err),
                   "`bias` is taken");
}

TEST(damage_never_gives_other_tensors) {
    et_error err;
    et_safetensors *file;
    et_text bytes = written();
    for (size_t at = 0; at < bytes.length; at++) {
        assert_refused(open_bytes(&file, bytes.data, at, &err), path);
        bytes.data[at] ^= 1;
        if (open_bytes(&file, bytes.data, bytes.length, &err) == ET_OK) assert_holds_the_tensors(file);
        et_safetensors_close(file);
        bytes.data[at] ^= 1;
    }
    et_text_free(&bytes);
}

#define TENSOR(name, shape, place) "'" name "':{'dtype':'F32','shape':[" shape "],'data_offsets':[" place "]}"

TEST(reads_other_writers_files) {
    et_error err;
    et_safetensors *file;
    const char *unaligned = "{" TENSOR("b", "1", "4,8") "," TENSOR("a", "1", "0,4") "}";
    assert_int_not_equal(strlen(unaligned) % sizeof(float), 0);
    assert_ok(open_header(&file, unaligned, 8, &err));
    assert_near(*et_safetensors_find(file, "b")->values, -2, 0);
    et_safetensors_close(file);
}

TEST(refuses_impossible_layouts) {
    static const char *const examples[][2] = {
        {"[]", "not a JSON map"},
        {"{" TENSOR("a", "1", "0,4") "," TENSOR("a", "1", "4,8") "}", "not a JSON map"},
        {"{'a':1}", "lacks its type, shape or place"},
        {"{'a':{'dtype':'F16','shape':[4],'data_offsets':[0,8]}}", "has the type F16"},
        {"{" TENSOR("a", "3", "0,8") "}", "does not fit its size"},
        {"{" TENSOR("a", "-1,-2", "0,8") "}", "does not fit its size"},
        {"{" TENSOR("a", "4611686018427387906", "0,8") "}", "does not fit its size"},
        {"{" TENSOR("a", "1,1,1,1,1,1,1,1,2", "0,8") "}", "does not fit its size"},
        {"{" TENSOR("a", "2", "0,8") "," TENSOR("b", "1", "4,8") "}", "`b` does not follow"},
        {"{" TENSOR("a", "1", "0,4") "}", "should hold 4 bytes of tensors, but holds 8"},
        {"{'__metadata__':{'etude.format_version':'2'}}", "its format version is 2"},
    };
    for (size_t i = 0; i < ET_COUNT(examples); i++) {
        et_error err;
        et_safetensors *file;
        assert_refused(open_header(&file, examples[i][0], 8, &err), examples[i][1]);
        assert_null(file);
    }
}

static int make_file(void **state) {
    (void)state;
    return close(mkstemp(path));
}

static int remove_file(void **state) {
    (void)state;
    return unlink(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_it_wrote),
        cmocka_unit_test(damage_never_gives_other_tensors),
        cmocka_unit_test(reads_other_writers_files),
        cmocka_unit_test(refuses_impossible_layouts),
    };
    return cmocka_run_group_tests(tests, make_file, remove_file);
}
