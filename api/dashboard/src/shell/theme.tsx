import { Monitor, Moon, Sun } from "lucide-react";
import { readStored, useStored } from "../lib/stored";

const THEMES = {
  system: { Icon: Monitor, next: "dark" },
  dark: { Icon: Moon, next: "light" },
  light: { Icon: Sun, next: "system" },
} as const;
type Theme = keyof typeof THEMES;

export function applyTheme(theme: Theme = readStored("theme", "system")) {
  document.documentElement.dataset.theme = theme;
}

export function ThemeButton() {
  const [theme, setTheme] = useStored<Theme>("theme", "system");
  const { Icon, next } = THEMES[theme];
  const label = `Theme: ${theme}. Switch to ${next}`;
  function advance() {
    setTheme(next);
    applyTheme(next);
  }
  return (
    <button className="quiet" title={label} aria-label={label} onClick={advance}>
      <Icon />
    </button>
  );
}
