/* A schema is constant data that says which keys a section of the config takes. Each component declares its
 * own beside its code. Checking, defaults, `--set` and the reference page all follow from it. */
#ifndef ET_CONFIG_SCHEMA_H
#define ET_CONFIG_SCHEMA_H

#include <stddef.h>

typedef struct et_schema et_schema;

typedef enum {
    ET_KEY_BOOL,
    ET_KEY_INT,
    ET_KEY_REAL,    /* whole numbers are accepted and become reals */
    ET_KEY_TEXT,    /* any scalar is accepted and becomes the text that was written: `name: 2020` */
    ET_KEY_CHOICE,  /* one of `choices` */
    ET_KEY_SECTION, /* a map, described by `schema` */
    ET_KEY_ANY      /* any value, which the key's owner checks */
} et_key_type;

enum {
    ET_KEY_REQUIRED = 1 << 0,
    ET_KEY_NULLABLE = 1 << 1,
    ET_KEY_AUTO = 1 << 2,      /* also takes `auto`, which the key's owner replaces with its choice */
    ET_KEY_LIST = 1 << 3,      /* a list of such values */
    ET_KEY_MAP = 1 << 4,       /* a map from any names to such values; with ET_KEY_LIST, either */
    ET_KEY_SPARSE = 1 << 5,    /* a section that is checked but gets no defaults, at any depth */
    ET_KEY_ABOVE_MIN = 1 << 6, /* `min` itself is not allowed */
    ET_KEY_BELOW_MAX = 1 << 7,
    ET_KEY_ONE_OR_LIST = 1 << 8,
    ET_KEY_OR_BOOL = 1 << 9,  /* also takes `true` and `false` */
    ET_KEY_OPTIONAL = 1 << 10 /* has no default: resolving leaves it out */
};

typedef struct {
    const char *name; /* NULL ends an array of keys */
    et_key_type type;
    unsigned flags;
    /* The default, in YAML. NULL means null, or for a section that cannot be null, all of its defaults. */
    const char *fallback;
    double min, max;         /* both zero: no range; INFINITY leaves an end open */
    const char *choices;     /* separated by spaces, like every list of words here */
    const char *unsupported; /* choices that Ludwig has and Etude lacks */
    const et_schema *schema;
    const char *help;
} et_key;

/* Keys that change nothing while all the conditions hold. One is `key=a|b` or `key!=a|b`; it must hold in the
 * section's layers too, and passes where the key is absent. Without any, the keys are always idle. */
typedef struct {
    const char *keys, *conditions;
} et_idle;

struct et_schema {
    const char *name; /* for a variant, the value of `type` that selects it */
    const char *help;
    const et_key *keys;
    /* NULL-terminated. Their keys belong to this section too; a key in `keys` hides one of the same name. */
    const et_schema *const *includes;

    /* NULL-terminated. A section with variants has a `type` key, and takes the keys of that variant. */
    const et_schema *const *variants;
    const char *default_variant;      /* NULL: `type` is required */
    const char *variant_aliases;      /* other names of types, as "old=new old=new" */
    const char *unsupported_variants; /* types that Ludwig has and Etude lacks */

    const char *aliases; /* other spellings of keys, as "old=new old=new" */
    const char *ignored; /* Ludwig's keys that change no result here: dropped with one notice */
    /* Ludwig's keys that Etude lacks, refused by name. "key=value" lets that one value (Ludwig's default,
     * which asks for nothing) pass, and drops the key. */
    const char *unsupported;
    const et_idle *idle; /* made by ET_IDLE; setting such a key earns a notice */
};

/* A list for `includes` or `variants`. */
#define ET_SCHEMAS(...) ((const et_schema *const[]){__VA_ARGS__, NULL})
#define ET_IDLE(...) ((const et_idle[]){__VA_ARGS__, {0}})

#endif
