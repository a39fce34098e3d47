# complete.zsh FOLDER LINE: types LINE and a tab into an interactive zsh, and prints the last word that results.
zmodload zsh/zpty
export FOLDER=$1
zpty shell zsh -fi
zpty -w shell 'fpath=($FOLDER $fpath); autoload compinit; compinit -u; bindkey -e'
zpty -w shell 'show() { print "<<${${(z)BUFFER}[-1]}>>" }; zle -N show; bindkey "^T" show; PS1=REA""DY'
zpty -r shell screen '*READY*'
zpty -wn shell "$2"$'\t\C-t'
zpty -r shell screen '*<<*>>*'
zpty -d shell
print -r -- ${${screen##*<<}%%>>*}
