import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { languageOptions: { globals: globals.nodeBuiltin }, rules: { 'max-len': ['error', 120] } },
  // The watcher's scripts are joined into one, and share their names.
  { files: ['**/*.js'], languageOptions: { sourceType: 'script' } },
  { files: ['**/*.cjs', '**/node.js'], languageOptions: { globals: globals.node } },
];
