/* The part of NVRTC that pycudnn calls. */

int nvrtcVersion(int *major, int *minor);
const char *nvrtcGetErrorString(int status);
int nvrtcGetNumSupportedArchs(int *count);
int nvrtcGetSupportedArchs(int *architectures);
int nvrtcCreateProgram(uintptr_t *program, const char *source, const char *name, int header_count,
                       const char **headers, const char **header_names);
int nvrtcDestroyProgram(uintptr_t *program);
int nvrtcCompileProgram(uintptr_t program, int option_count, const char **options);
int nvrtcGetProgramLogSize(uintptr_t program, size_t *bytes);
int nvrtcGetProgramLog(uintptr_t program, char *log);
int nvrtcGetCUBINSize(uintptr_t program, size_t *bytes);
int nvrtcGetCUBIN(uintptr_t program, char *image);
int nvrtcGetPTXSize(uintptr_t program, size_t *bytes);
int nvrtcGetPTX(uintptr_t program, char *image);
