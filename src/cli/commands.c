#include "cli/commands.h"

enum {
    BUILDS_MODEL = CLI_TRAIN | CLI_INIT,
    LOADS_MODEL = CLI_EVALUATE | CLI_PREDICT,
    READS_DATA = BUILDS_MODEL | LOADS_MODEL
};

const cli_command cli_commands[] = {
    {"train", CLI_TRAIN, etude_train, "train a model and score it",
     "Trains a model on DATA, prints its metrics and saves the best epoch's model in a run folder.\n"
     "Features that the config does not list are inferred from --target.",
     "etude train housing.csv --target price -o run\n"
     "etude train train.csv --test test.csv -c config.yaml\n"
     "etude train big.csv -c config.yaml -o run --resume --time-limit 2h\n"
     "etude train data.csv --target y --set trainer.epochs=20 --set trainer.optimizer.type=adamw\n"},
    {"evaluate", CLI_EVALUATE, etude_evaluate, "score a trained model on labelled data",
     "Prints the metrics of a trained model on DATA, which must hold the target columns.",
     "etude evaluate run holdout.csv\n"
     "etude evaluate run housing.csv --split test --json\n"},
    {"predict", CLI_PREDICT, etude_predict, "write a trained model's predictions as CSV",
     "Writes a CSV row of predictions for each row of DATA, in order. Columns are matched by name.",
     "etude predict run new.csv\n"
     "etude predict run new.csv --keep id -o predictions.csv\n"},
    {"init", CLI_INIT, etude_init, "print the config inferred from data",
     "Infers the type of each column of DATA and prints a config to edit and train with.",
     "etude init housing.csv --target price > config.yaml\n"},
    {"cache", CLI_CACHE, etude_cache, "list or clear the prepared data",
     "Lists the parsed data that is kept between runs. ETUDE_CACHE names its folder, and\n"
     "ETUDE_CACHE_LIMIT its size (default: 20G), beyond which the least recently used goes.",
     "etude cache\n"
     "etude cache --clear\n"},
    {"keys", CLI_KEYS, etude_keys, "print the reference of config keys",
     "Prints every config key with its type, default and meaning, in Markdown.",
     "etude keys | grep learning_rate\n"},
    {0},
};

const cli_option cli_options[] = {
    {"model", CLI_OPERAND, LOADS_MODEL, "", "-m --model_path", "RUN",
     "a run folder, or the model folder in it"},
    {"data", CLI_OPERAND, READS_DATA, "", "--dataset --training_set", "DATA",
     "CSV, JSON, NumPy, IDX or text files, or an image folder; - is standard input"},
    {"targets", CLI_LIST, BUILDS_MODEL, "--target", "", "COLUMN", "a column to predict; may be repeated"},
    {"config", CLI_TEXT, BUILDS_MODEL, "-c --config", "", "FILE",
     "a YAML config; `etude keys` lists its keys"},
    {"set", CLI_LIST, BUILDS_MODEL, "--set", "", "PATH=VALUE",
     "set a config key to a YAML value; may be repeated"},
    {"validation", CLI_TEXT, CLI_TRAIN, "--validation", "--validation_set", "FILE",
     "rows that pick the best epoch, instead of a part of DATA"},
    {"test", CLI_TEXT, CLI_TRAIN, "--test", "--test_set", "FILE",
     "rows for the final score, instead of a part of DATA"},
    {"output", CLI_TEXT, CLI_TRAIN, "-o --output", "--output_directory", "RUN",
     "the run folder (default: run)"},
    {"overwrite", CLI_SWITCH, CLI_TRAIN, "--overwrite", "", "",
     "replace a run that the folder already holds"},
    {"resume", CLI_SWITCH, CLI_TRAIN, "--resume", "", "",
     "go on from the folder's checkpoint, or start if it has none"},
    {"resumed_run", CLI_TEXT, CLI_TRAIN, "--model_resume_path", "-mrp", "RUN", "the same as -o RUN --resume"},
    {"initial_model", CLI_TEXT, CLI_TRAIN, "--from", "-mlp --model_load_path", "RUN",
     "start from the weights of a trained model"},
    {"time_limit", CLI_DURATION, CLI_TRAIN, "--time-limit", "", "TIME",
     "save and stop after TIME, such as 90s, 5m or 2h"},
    {"k_fold", CLI_INTEGER, CLI_TRAIN, "--k-fold", "-kf --k_fold", "N",
     "cross-validate: train N models, each tested on one fold"},
    {"debug", CLI_SWITCH, CLI_TRAIN, "--debug", "", "",
     "check every op, and name the first that makes a NaN or an infinity"},
    {"output", CLI_TEXT, CLI_PREDICT, "-o --output", "", "FILE",
     "write to a file (default: -, standard output)"},
    {"keep", CLI_LIST, CLI_PREDICT, "--keep", "", "COLUMN", "copy a column of DATA; may be repeated"},
    {"exact_cells", CLI_SWITCH, CLI_PREDICT, "--exact-cells", "", "",
     "do not guard text that a spreadsheet would run as a formula"},
    {"split", CLI_TEXT, LOADS_MODEL, "--split", "-s", "NAME", "full (default), training, validation or test"},
    {"set", CLI_LIST, LOADS_MODEL, "--set", "", "PATH=VALUE",
     "set a key of preprocessing.reader; may be repeated"},
    {"seed", CLI_INTEGER, BUILDS_MODEL, "--seed", "-rs --random_seed", "N",
     "the seed of every random choice (default: 42)"},
    {"threads", CLI_INTEGER, READS_DATA, "--threads", "", "N", "use at most N threads"},
    {"clear", CLI_SWITCH, CLI_CACHE, "--clear", "", "", "remove all that no process is using"},
    {"json", CLI_SWITCH, READS_DATA | CLI_CACHE, "--json", "", "", "print the result as one JSON document"},
    {"quiet", CLI_SWITCH, READS_DATA, "-q --quiet", "", "", "print no progress and no notices"},
    {"help", CLI_SWITCH, READS_DATA | CLI_KEYS | CLI_CACHE, "-h --help", "", "", "print this help"},
    {0},
};

const char cli_file_sets[] = "data validation test";

const char cli_unbuilt_commands[] = "plan profile compare tune hyperopt trials report";
const char cli_unbuilt_options[] = "--memory-limit --steps --trials --jobs --fail-above";
