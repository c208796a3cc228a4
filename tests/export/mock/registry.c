/* A mock of the archive through which an offline model finds the ops. Only its name is looked for. */
int GetRegisteredCustomOpCreators(void);

int GetRegisteredCustomOpCreators(void)
{
    return 0;
}
