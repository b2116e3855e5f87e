#include "settings.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "blocks/block_file.h"
#include "recording/recorder.h"

static void apply_level(const char* level) {
  // H5Prov numbers its levels, and writes every event from 2 on.
  if (strcmp(level, "summary") == 0 || strcmp(level, "0") == 0 || strcmp(level, "1") == 0) {
    recorder_set_summarising(true);
  } else if (strcmp(level, "events") == 0 || isdigit((unsigned char)*level)) {
    recorder_set_summarising(false);
  } else if (*level) {
    complain("the trace level '%s' is neither 'summary' nor 'events', and is ignored", level);
  }
}

void settings_read_environment(void) {
  const char* directory = getenv("IOTWIN_TRACE_DIR");
  const char* level = getenv("IOTWIN_TRACE_LEVEL");
  block_file_set_directory(directory && *directory ? directory : "iotwin-trace");
  if (level) apply_level(level);
}

static char* trimmed(char* text) {
  while (isspace((unsigned char)*text)) ++text;
  for (char* end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);) *--end = 0;
  return text;
}

// Cuts the next field off `rest`. Semicolons inside braces belong to the connector below.
static char* next_field(char** rest) {
  char* field = *rest;
  char* end = field;
  for (int depth = 0; *end && (*end != ';' || depth > 0); ++end) {
    depth += (*end == '{') - (*end == '}');
  }
  *rest = *end ? end + 1 : end;
  *end = 0;
  return field;
}

static char* without_braces(char* text) {
  const size_t length = strlen(text);
  if (length < 2 || text[0] != '{' || text[length - 1] != '}') return text;
  text[length - 1] = 0;
  return text + 1;
}

// The connector below stays registered until HDF5 ends, since open objects call into it.
static bool stack_on(Settings* settings, const char* connector, const char* info) {
  const Library* library = settings->library;
  settings->is_native =
      !*connector || strcmp(connector, "0") == 0 || strcmp(connector, "native") == 0;
  if (settings->is_native) return true;
  if (strcmp(connector, "pass_through") == 0 || strcmp(connector, "1") == 0) {
    // It is part of HDF5 and no plugin, yet 1.14 finds it only once it has been registered.
    hid_t (*register_built_in)(void) = dlsym(library->handle, "H5VL_pass_through_register");
    if (register_built_in) register_built_in();
  }
  char* end = NULL;
  const long value = strtol(connector, &end, 10);
  settings->under_id = *end ? library->H5VLregister_connector_by_name(connector, H5P_DEFAULT)
                            : library->H5VLregister_connector_by_value((int)value, H5P_DEFAULT);
  if (settings->under_id < 0) return false;
  return !*info ||
         library->H5VLconnector_str_to_info(info, settings->under_id, &settings->under_info) >= 0;
}

static bool apply_fields(Settings* settings, char* rest) {
  const char* under_connector = "";
  const char* under_info = "";
  while (*rest) {
    char* field = next_field(&rest);
    char* value = field + strcspn(field, "=");
    if (*value) *value++ = 0;
    value = trimmed(value);
    const char* key = trimmed(field);
    if (strcmp(key, "under_vol") == 0) {
      under_connector = value;
    } else if (strcmp(key, "under_info") == 0) {
      under_info = without_braces(value);
    } else if (strcmp(key, "path") == 0) {
      if (*value) block_file_set_directory(value);
    } else if (strcmp(key, "level") == 0) {
      apply_level(value);
    } else if (*key && strcmp(key, "format") != 0) {
      complain("HDF5_VOL_CONNECTOR: the setting '%s' is unknown, and is ignored", key);
    }
  }
  return stack_on(settings, under_connector, under_info);
}

herr_t settings_parse(Library* library, const char* text, void** settings) {
  const size_t size = strlen(text) + 1;
  Settings* parsed = calloc(1, sizeof *parsed + size);
  char* fields = strdup(text);
  bool is_good = parsed && fields;
  if (is_good) {
    parsed->library = library;
    parsed->references = 1;
    memcpy(parsed->text, text, size);
    is_good = apply_fields(parsed, fields);
  }
  free(fields);
  if (!is_good) free(parsed);
  *settings = is_good ? parsed : NULL;
  return is_good ? 0 : -1;
}

void* settings_copy(const void* settings) {
  Settings* shared = (Settings*)settings;
  ++shared->references;
  return shared;
}

herr_t settings_compare(int* order, const void* first, const void* second) {
  *order = strcmp(((const Settings*)first)->text, ((const Settings*)second)->text);
  return 0;
}

herr_t settings_free(void* settings) {
  Settings* shared = settings;
  if (!shared || --shared->references > 0) return 0;
  if (shared->under_info) {
    shared->library->H5VLfree_connector_info(shared->under_id, shared->under_info);
  }
  free(shared);
  return 0;
}

herr_t settings_format(const void* settings, char** text) {
  const Settings* shared = settings;
  const size_t size = strlen(shared->text) + 1;
  *text = shared->library->H5allocate_memory(size, false);
  if (*text) memcpy(*text, shared->text, size);
  return *text ? 0 : -1;
}
