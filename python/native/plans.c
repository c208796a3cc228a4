/* Repeats a call of an op: tritonc/ops/_plans.py says what a plan is, and makes one for each kind of call. */
#include "native.h"

enum { MOST_SLOTS = 32 };

/* The state of one op. After these come the names of a tensor's attributes, and then those of its methods. */
enum { TENSOR_CLASS, PLANS, FIRST_CALL, SHAPE, DTYPE, STRIDE, GET_DEVICE, IS_NEG, DATA_PTR, STATE_COUNT };
/* A step is (function, slots), whose result takes the next slot; or a launch, which has these too. */
enum { STEP_CALLEE, STEP_SLOTS, STEP_SIZES, STEP_STREAM, STEP_NUMBERS, LAUNCH_LENGTH };

/* The arguments come first, and are borrowed. An address is -1 until it is needed. */
typedef struct Slots {
    PyObject *values[MOST_SLOTS];
    int64_t addresses[MOST_SLOTS];
    Py_ssize_t count;
} Slots;

static int64_t address_of(PyObject *state, Slots *slots, Py_ssize_t slot)
{
    if (slots->addresses[slot] == -1) {
        PyObject *address =
            PyObject_CallMethodObjArgs(slots->values[slot], PyTuple_GetItem(state, DATA_PTR), NULL);
        slots->addresses[slot] = address ? PyLong_AsLongLong(address) : -1;
        Py_XDECREF(address);
    }
    return slots->addresses[slot];
}

/* Takes over `item`, which is NULL after an error. */
static bool append(PyObject *list, PyObject *item)
{
    bool added = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return added;
}

static bool describe_tensor(PyObject *state, Slots *slots, Py_ssize_t slot, PyObject *items)
{
    PyObject *tensor = slots->values[slot];
    for (int word = SHAPE; word < DATA_PTR; word++) {
        PyObject *name = PyTuple_GetItem(state, word);
        if (!append(items, word < STRIDE ? PyObject_GetAttr(tensor, name)
                                         : PyObject_CallMethodObjArgs(tensor, name, NULL)))
            return false;
    }
    int64_t address = address_of(state, slots, slot);
    return address != -1 && append(items, PyLong_FromLong(!address ? 0 : address % 16 ? 1 : 16));
}

static PyObject *make_key(PyObject *state, Slots *slots)
{
    PyTypeObject *tensor_class = (PyTypeObject *)PyTuple_GetItem(state, TENSOR_CLASS);
    PyObject *items = PyList_New(0);
    bool sound = items;
    for (Py_ssize_t i = 0; sound && i < slots->count; i++)
        sound = PyObject_TypeCheck(slots->values[i], tensor_class)
                    ? describe_tensor(state, slots, i, items)
                    : PyList_Append(items, slots->values[i]) == 0;
    PyObject *key = sound ? PyList_AsTuple(items) : NULL;
    Py_XDECREF(items);
    return key;
}

/* A tuple of the values in some slots, where None stands for itself; or the value in one. */
static PyObject *values_in(const Slots *slots, PyObject *places)
{
    if (!PyTuple_Check(places))
        return Py_NewRef(places == Py_None ? places : slots->values[PyLong_AsSsize_t(places)]);
    PyObject *values = PyTuple_New(PyTuple_Size(places));
    for (Py_ssize_t i = 0; values && i < PyTuple_Size(places); i++)
        PyTuple_SetItem(values, i, values_in(slots, PyTuple_GetItem(places, i)));
    return values;
}

static bool call_function(PyObject *step, Slots *slots)
{
    if (slots->count == MOST_SLOTS) {
        PyErr_Format(PyExc_RuntimeError, "a plan has at most %d values", MOST_SLOTS);
        return false;
    }
    PyObject *arguments = values_in(slots, PyTuple_GetItem(step, STEP_SLOTS));
    PyObject *result = arguments ? PyObject_Call(PyTuple_GetItem(step, STEP_CALLEE), arguments, NULL) : NULL;
    Py_XDECREF(arguments);
    slots->values[slots->count] = result;
    slots->count += result != NULL;
    return result;
}

static bool launch_kernel(PyObject *state, PyObject *step, Slots *slots)
{
    Numbers numbers;
    numbers.count = 0;
    PyObject *places = PyTuple_GetItem(step, STEP_SLOTS);
    for (Py_ssize_t i = 0; i < PyTuple_Size(places); i++) {
        int64_t address = address_of(state, slots, PyLong_AsSsize_t(PyTuple_GetItem(places, i)));
        if (address == -1 || !numbers_push(&numbers, (Number){.value.integer = address}))
            return false;
    }
    PyObject *stream = PyObject_CallNoArgs(PyTuple_GetItem(step, STEP_STREAM));
    bool launched =
        stream && numbers_extend(&numbers, PyTuple_GetItem(step, STEP_NUMBERS)) &&
        code_launch(PyTuple_GetItem(step, STEP_CALLEE), PyTuple_GetItem(step, STEP_SIZES), stream, &numbers);
    Py_XDECREF(stream);
    return launched;
}

/* A plan is its steps, and the slots of its result. */
static PyObject *follow(PyObject *state, PyObject *plan, Slots *slots)
{
    PyObject *steps = PyTuple_GetItem(plan, 0);
    Py_ssize_t given = slots->count;
    bool sound = true;
    for (Py_ssize_t i = 0; sound && i < PyTuple_Size(steps); i++) {
        PyObject *step = PyTuple_GetItem(steps, i);
        sound = PyTuple_Size(step) == LAUNCH_LENGTH ? launch_kernel(state, step, slots)
                                                    : call_function(step, slots);
    }
    PyObject *result = sound ? values_in(slots, PyTuple_GetItem(plan, 1)) : NULL;
    for (Py_ssize_t i = given; i < slots->count; i++)
        Py_DECREF(slots->values[i]);
    return result;
}

static PyObject *call(PyObject *state, PyObject *arguments)
{
    Slots slots = {.count = PyTuple_Size(arguments)};
    if (slots.count > MOST_SLOTS)
        return PyErr_Format(PyExc_TypeError, "an op takes at most %d arguments", MOST_SLOTS);
    for (Py_ssize_t i = 0; i < MOST_SLOTS; i++) {
        slots.values[i] = i < slots.count ? PyTuple_GetItem(arguments, i) : NULL;
        slots.addresses[i] = -1;
    }
    PyObject *key = make_key(state, &slots);
    if (!key)
        return NULL;
    /* An argument that has no hash is a wrong one, which the first call names. */
    PyObject *plan = Py_XNewRef(PyDict_GetItem(PyTuple_GetItem(state, PLANS), key));
    PyObject *result =
        plan ? follow(state, plan, &slots)
             : PyObject_CallFunctionObjArgs(PyTuple_GetItem(state, FIRST_CALL), key, arguments, NULL);
    Py_XDECREF(plan);
    Py_DECREF(key);
    return result;
}

PyObject *native_planned(PyObject *module, PyObject *state)
{
    (void)module;
    static PyMethodDef method = {"op", call, METH_VARARGS, NULL};
    if (PyTuple_Size(state) != STATE_COUNT || !PyType_Check(PyTuple_GetItem(state, TENSOR_CLASS)))
        return PyErr_Format(PyExc_TypeError, "this is not the state of an op");
    return PyCFunction_NewEx(&method, state, NULL);
}
