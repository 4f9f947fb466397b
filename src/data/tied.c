/* Inputs that are `tied` share an encoder, so an id must mean the same in all of them. */
#include "data/dictionary.h"
#include "data/fit.h"

#include <string.h>

/* The input at the end of a chain of `tied` keys. Building the model refuses a chain that is broken. */
static int leader_of(const json_t *items, const et_features *features, int index) {
    for (int hops = 0, at = index; hops < features->input_count; hops++) {
        const char *name = et_get_text(json_array_get(items, (size_t)at), "tied");
        if (!name) return at;
        for (at = 0; at < features->input_count && strcmp(features->inputs[at].name, name) != 0;) at++;
        if (at == features->input_count || features->inputs[at].type != features->inputs[index].type) break;
    }
    return index;
}

void et_link_tied(et_fitting *fittings, const et_features *features) {
    const json_t *items = et_get(et_config_root(fittings->config), "input_features");
    for (int i = features->input_count; i-- > 0;) {
        et_fitting *leader = &fittings[leader_of(items, features, i)];
        if (leader == &fittings[i]) continue;
        fittings[i].leader = leader;
        fittings[i].next_tied = leader->next_tied;
        leader->next_tied = &fittings[i];
    }
}

/* Id 0 stays "unknown". The leader's labels keep their ids, and the others' follow. */
static et_status unite_labels(const et_fitting *leader, et_dictionary *known, et_error *err) {
    size_t most = 0;
    const char **labels;
    for (const et_fitting *each = leader; each; each = each->next_tied)
        most += (size_t)each->feature->classes;
    ET_NEW(leader->pool, labels, most, err);
    labels[0] = leader->feature->labels[0];
    for (const et_fitting *each = leader; each; each = each->next_tied) {
        et_feature *feature = each->feature;
        for (int id = 1, fill_id = feature->fill_id; id < feature->classes; id++) {
            int32_t place = et_dictionary_add(known, et_span_of(feature->labels[id]));
            if (place < 0) return et_fail_memory(err);
            labels[place + 1] = feature->labels[id];
            if (id == fill_id) feature->fill_id = place + 1;
        }
    }
    for (const et_fitting *each = leader; each; each = each->next_tied) {
        each->feature->labels = labels;
        each->feature->classes = (int)known->count + 1;
    }
    return ET_OK;
}

et_status et_share_labels(const et_fitting *fitting, et_error *err) {
    et_feature_type type = fitting->feature->type;
    if (fitting->leader || !fitting->next_tied || (type != ET_CATEGORY && type != ET_SET && type != ET_BAG))
        return ET_OK;
    et_dictionary known = {0};
    et_status status = unite_labels(fitting, &known, err);
    et_dictionary_free(&known);
    return status;
}
