interface Person {
  team?: string | null;
  can: { administer: boolean };
}

/** Who would be locked out of a model whose team went from `before` to `after`, in words. */
export function lockout(before: string, after: string, { team, can }: Person) {
  if (after === before) return undefined;
  const locksSelfOut = !can.administer && after !== "" && after !== team;
  const losers = [
    before && `The team “${before}” will no longer be able to change this model.`,
    !after && "Only its creator and admins will.",
    locksSelfOut && `You are not in “${after}”, so you will not be able to take it back.`,
  ];
  return losers.filter(Boolean).join(" ") || undefined;
}
