// A program whose own library starts before it, and ends after it.
extern "C" void client_main();

int main() { client_main(); }
