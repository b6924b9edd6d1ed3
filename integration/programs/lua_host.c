/* Runs the Lua program that is its argument. */
#include <stdio.h>

#include "lauxlib.h"
#include "lualib.h"

int main(int argc, char **argv) {
    lua_State *lua = luaL_newstate();
    if (!lua || argc != 2) return 2;
    luaL_openlibs(lua);
    int failed = luaL_dostring(lua, argv[1]);
    if (failed) fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    lua_close(lua);
    return failed;
}
